import { idempotent, issueToken } from '@onceward/adapter-express';
import { createIdempotency, IdempotencyError } from '@onceward/core';
import { memoryStore } from '@onceward/store-memory';
import { postgresStore } from '@onceward/store-postgres';
import { redisStore } from '@onceward/store-redis';
import { sqliteStore } from '@onceward/store-sqlite';
import { expect, test } from 'vitest';
import { rowsOf } from './pages.js';

const idempotency = createIdempotency({ store: memoryStore() });

test.each([
  ['options', ['Terms', 'createIdempotency'], createIdempotency],
  ['options', ['Terms', 'Adapters'], (options) => idempotent(idempotency, options)],
  ['options', ['issueToken'], (options) => issueToken(idempotency, options)],
  ['options', ['Terms', 'run, transact and join'], (options) => idempotency.run({ key: 'k', ...options }, String)],
  ['stores', ['Postgres'], postgresStore],
  ['stores', ['Redis and Valkey'], redisStore],
  ['stores', ['SQLite'], sqliteStore],
  ['stores', ['Memory'], memoryStore],
])('%s.md lists under %j the options that the code accepts', async (page, headings, construct) => {
  const refusal = await Promise.resolve({ unheardOf: 1 })
    .then(construct)
    .catch((error) => error.message);
  const accepted = /Use one of: (.*)\.$/.exec(refusal)[1].split(', ');
  const listed = headings.flatMap((heading) => rowsOf(`docs/${page}.md`, heading)).map(([name]) => name);
  expect(listed.sort()).toEqual(accepted.sort());
});

test.each(rowsOf('docs/errors.md', 'Codes'))('%s has the status %s', (code, status) => {
  expect(new IdempotencyError(code).status).toBe(Number(status));
});
