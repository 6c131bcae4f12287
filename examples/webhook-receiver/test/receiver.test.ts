import { spawn } from 'node:child_process';
import { createHmac, randomBytes, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { freePort, tempDir, until } from '@onceward/services';
import Database from 'better-sqlite3';
import { afterAll, beforeAll, expect, test } from 'vitest';

const secret = randomBytes(32);
const dir = tempDir('webhooks');
const path = join(dir.path, 'ledger.db');
let url;
let child;
let database;

async function start() {
  const port = await freePort();
  child = spawn(process.execPath, [fileURLToPath(new URL('../dist/main.js', import.meta.url))], {
    env: { ...process.env, PORT: `${port}`, LEDGER_DB: path, WEBHOOK_SECRET: `whsec_${secret.toString('base64')}` },
    stdio: 'inherit',
  });
  url = `http://127.0.0.1:${port}/webhooks`;
  await until(() => fetch(url));
}
const kill = () => child.kill('SIGKILL') && once(child, 'exit');

beforeAll(async () => {
  await start();
  database = new Database(path);
});
afterAll(async () => {
  await kill();
  database.close();
  dir.remove();
});

/** Spaced as JSON.stringify would not, so a signature that is checked on a parsed body fails. */
const payment = (account, cents = 500) =>
  `{ "type":  "payment.succeeded", "timestamp": "${new Date().toISOString()}", "data": { "account": "${account}", "cents": ${cents} } }`;
const entries = (account) => database.prepare('SELECT cents FROM ledger WHERE account = ?').pluck().all(account);

async function deliver(id, body, { key = secret, signed = body, ageS = 0 } = {}) {
  const timestamp = `${Math.floor(Date.now() / 1000) - ageS}`;
  const signature = createHmac('sha256', key).update(`${id}.${timestamp}.${signed}`).digest('base64');
  const headers = {
    'content-type': 'application/json',
    'webhook-id': id,
    'webhook-timestamp': timestamp,
    'webhook-signature': `v1,${signature}`,
  };
  return (await fetch(url, { method: 'POST', headers, body })).status;
}

test('an event is credited once: delivered 20 times at once, and again after a crash', async () => {
  const id = randomUUID();
  const statuses = await Promise.all(Array.from({ length: 20 }, () => deliver(id, payment(id))));
  expect(new Set([...statuses, 409])).toEqual(new Set([204, 409]));
  await kill();
  await start();
  expect([await deliver(id, payment(id)), entries(id)]).toEqual([204, [500]]);
});

test('two events with the same content are two payments', async () => {
  const account = randomUUID();
  for (const id of [randomUUID(), randomUUID()]) await deliver(id, payment(account));
  expect(entries(account)).toEqual([500, 500]);
});

test('an id that comes again with another amount is refused', async () => {
  const id = randomUUID();
  await deliver(id, payment(id));
  expect([await deliver(id, payment(id, 900)), entries(id)]).toEqual([422, [500]]);
});

test.each([
  ['another secret', { key: randomBytes(32) }],
  ['another body', { signed: payment('other') }],
  ['an old timestamp', { ageS: 3600 }],
])('a signature over %s is refused, and leaves the id for the real event', async (_, fault) => {
  const id = randomUUID();
  expect(await deliver(id, payment(id, 900), fault)).toBe(401);
  expect([await deliver(id, payment(id)), entries(id)]).toEqual([204, [500]]);
});

test('a request with no signature and no body is refused', async () => {
  expect((await fetch(url, { method: 'POST' })).status).toBe(401);
});
