import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { createIdempotency } from '@onceward/core';
import { startPostgres, startRedis, tempDir } from '@onceward/services';
import { afterAll, beforeAll, describe, onTestFinished } from 'vitest';
import { connect } from './connect.mjs';

export const ALL = ['memory', 'redis', 'sqlite', 'postgres'];
export const SHARED = ['redis', 'sqlite', 'postgres'];
export const NETWORKED = ['redis', 'postgres'];
export const SQL = ['sqlite', 'postgres'];

async function serverFor(kind, options) {
  if (kind === 'redis') return startRedis(options);
  if (kind === 'postgres') return startPostgres();
  const dir = tempDir(kind);
  return { url: join(dir.path, 'records.db'), stop: dir.remove };
}

/** An instance whose store timeout no slow machine reaches. */
export function instanceOn(store, options = {}) {
  return createIdempotency({ store, storeTimeoutMs: 30_000, ...options });
}

/** One server for the enclosing suite. Its members are set before the first test. */
export function useBackend(kind, serverOptions = {}) {
  const backend = {
    kind,
    /** An instance on the suite's connection. Two instances share nothing but the store. */
    instance: (options = {}) => instanceOn(backend.store, options),
    /** A connection of the test's own, perhaps through a proxy's port. */
    async connect(port = backend.server.port) {
      const connection = await connect(kind, backend.server.url.replace(`:${backend.server.port}`, `:${port}`));
      onTestFinished(() => void connection.end());
      return connection;
    },
  };
  beforeAll(async () => {
    backend.server = await serverFor(kind, serverOptions);
    Object.assign(backend, await connect(kind, backend.server.url));
    // A SQL store makes its table on first use.
    if (SQL.includes(kind)) await backend.instance().inspect(newCall());
  });
  afterAll(async () => {
    await backend.end();
    await backend.server.stop();
  });
  return backend;
}

export function onStores(kinds, declare, serverOptions = {}) {
  describe.each(kinds)('on %s', (kind) => declare(useBackend(kind, serverOptions)));
}

export function newCall(options = {}) {
  return { name: 'test', key: randomUUID(), ...options };
}

/** What names a call's record to `inspect` and `forget`. */
export function locate({ name, key }) {
  return { name, key };
}
