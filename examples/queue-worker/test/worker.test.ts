import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { createIdempotency } from '@onceward/core';
import { startRedis, until } from '@onceward/services';
import { redisStore } from '@onceward/store-redis';
import { Queue, Worker } from 'bullmq';
import { Redis } from 'ioredis';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { receiptProcessor } from '../dist/receipts.js';

let server;
let connection;
beforeAll(async () => {
  server = await startRedis();
  connection = new Redis(server.url, { maxRetriesPerRequest: null });
});
afterAll(() => connection.quit().then(server.stop));

const newReceipt = () => ({ orderId: randomUUID(), email: 'buyer@example.com', cents: 1200 });

function openQueue(name = randomUUID()) {
  const queue = new Queue(name, { connection });
  onTestFinished(() => queue.close());
  return queue;
}

/** A worker with an instance of its own, as in another process. */
function startWorker(queue, mail, options = {}) {
  const events = [];
  const idempotency = createIdempotency({ store: redisStore({ client: connection }), onEvent: (e) => events.push(e) });
  const worker = new Worker(queue.name, receiptProcessor(idempotency, mail), { connection, ...options });
  // A worker whose job was given to another reports the lock that it lost.
  worker.on('error', () => {});
  onTestFinished(() => worker.close());
  return events;
}

async function settled(queue, { id }) {
  await until(async () => ['completed', 'failed'].includes(await queue.getJobState(id)));
  return queue.getJob(id);
}

function launch() {
  const child = spawn(process.execPath, [fileURLToPath(new URL('../dist/main.js', import.meta.url))], {
    env: { ...process.env, REDIS_URL: server.url },
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  const lines = createInterface(child.stdout);
  const log = [];
  lines.on('line', (line) => log.push(JSON.parse(line)));
  return { child, lines, log, exit: once(child, 'close') };
}

test('a stalled job that goes to a second worker is mailed once', async () => {
  const queue = openQueue();
  const stalls = { lockDuration: 200, stalledInterval: 100, maxStalledCount: 1000 };
  let mails = 0;
  const mail = async () => {
    mails++;
    await until(() => second.some(({ code }) => code === 'in-progress'));
    return 'message-1';
  };
  let second = [];
  startWorker(queue, mail, { ...stalls, skipLockRenewal: true });
  const job = await queue.add('receipt', newReceipt());
  await until(() => mails > 0);
  second = startWorker(queue, mail, stalls);

  const done = await settled(queue, job);
  expect(done.stalledCounter).toBeGreaterThan(0);
  expect([done.returnvalue, mails]).toEqual(['message-1', 1]);
});

test('a job whose mail failed is tried again with the same key for the provider', async () => {
  const queue = openQueue();
  const keys = [];
  startWorker(queue, async (_, key) => (keys.push(key) === 1 ? Promise.reject(new Error('down')) : 'message-1'));
  const done = await settled(queue, await queue.add('receipt', newReceipt(), { attempts: 2 }));
  expect([done.returnvalue, keys]).toEqual(['message-1', [keys[0], keys[0]]]);
});

test('the same order with another amount fails for good', async () => {
  const [queue, receipt] = [openQueue(), newReceipt()];
  startWorker(queue, async () => 'message-1');
  await settled(queue, await queue.add('receipt', receipt));
  const changed = await settled(queue, await queue.add('receipt', { ...receipt, cents: 1 }, { attempts: 5 }));
  expect(changed).toMatchObject({ failedReason: expect.stringMatching(/^mismatch/), attemptsMade: 1 });
});

test('SIGTERM in the middle of a job stores its result, and the next process replays it', async () => {
  const [queue, receipt] = [openQueue('receipts'), newReceipt()];
  const job = await queue.add('receipt', receipt);
  const first = launch();
  await once(first.lines, 'line');
  first.child.kill('SIGTERM');
  expect(await first.exit).toEqual([0, null]);
  const event = { msg: 'idempotency', name: 'send-receipt', key: receipt.orderId };
  expect(first.log).toMatchObject([{ msg: 'mailing' }, { ...event, outcome: 'generated', attempt: 1 }]);

  const second = launch();
  const again = await settled(queue, await queue.add('receipt', receipt));
  second.child.kill('SIGTERM');
  await second.exit;
  expect(second.log).toMatchObject([{ ...event, outcome: 'replayed' }]);
  expect(again.returnvalue).toMatch(/^message-/);
  expect(again.returnvalue).toBe((await settled(queue, job)).returnvalue);
});
