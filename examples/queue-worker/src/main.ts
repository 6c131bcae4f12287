// REDIS_URL=redis://127.0.0.1:6379 node examples/queue-worker/dist/main.js
import { setTimeout as sleep } from 'node:timers/promises';
import { createIdempotency, type IdempotencyEvent } from '@onceward/core';
import { redisStore } from '@onceward/store-redis';
import { Worker } from 'bullmq';
import { Redis } from 'ioredis';
import { pino } from 'pino';
import { type Receipt, receiptProcessor } from './receipts.js';

const log = pino();
const url = process.env.REDIS_URL ?? 'redis://127.0.0.1:6379';
const records = new Redis(url).on('error', logError);
const queue = new Redis(url, { maxRetriesPerRequest: null });

const idempotency = createIdempotency({
  store: redisStore({ client: records }),
  // pino keeps an error's message and stack only under `err`.
  onEvent: ({ error, ...event }: IdempotencyEvent): void => log.info({ ...event, err: error }, 'idempotency'),
});

const worker = new Worker('receipts', receiptProcessor(idempotency, mail), { connection: queue });
worker.on('error', logError);
process.once('SIGINT', shutDown).once('SIGTERM', shutDown);

/** Stands in for a mail provider. */
async function mail({ orderId }: Receipt, key: string): Promise<string> {
  log.info({ orderId }, 'mailing');
  await sleep(200);
  return `message-${key}`;
}

/** The jobs finish first, then Onceward's pending writes, and only then do their connections close. */
async function shutDown(): Promise<void> {
  await worker.close();
  try {
    await idempotency.close();
  } finally {
    records.disconnect();
    queue.disconnect();
  }
}

function logError(error: Error): void {
  log.error(error);
}
