import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { fileURLToPath } from 'node:url';
import { createIdempotency, type Store } from '@onceward/core';
import { redisStore } from '@onceward/store-redis';
import { sqliteStore } from '@onceward/store-sqlite';
import { MeterProvider } from '@opentelemetry/sdk-metrics';
import Database from 'better-sqlite3';
import { Redis } from 'ioredis';
import { createApp } from './app.js';
import { CounterReader } from './counters.js';
import { createOrdersTable } from './orders.js';
import { paymentStandIn } from './payments.js';

const port = Number(process.env.PORT || 3000);
const path = process.env.SHOP_DB || fileURLToPath(new URL('../shop.db', import.meta.url));
if (!Number.isInteger(port) || port < 0 || port > 65_535) fail('PORT must be a number from 0 to 65535.');

const database = new Database(path);
// An order must be as durable as the record that says it was made.
database.pragma('synchronous = FULL');
createOrdersTable(database);
const payments = paymentStandIn(database);

const redis = process.env.REDIS_URL ? new Redis(process.env.REDIS_URL) : undefined;
redis?.on('error', (error: Error): void => console.error(`Redis: ${error.message || error}`));
const store: Store = redis ? redisStore({ client: redis }) : sqliteStore({ path });

const counters = new CounterReader();
const meterProvider = new MeterProvider({ readers: [counters] });
const idempotency = createIdempotency({ store, meterProvider, namespace: 'shop' });

const app = createApp({ idempotency, recordsInDatabase: !redis, database, payments, counters });
const server = app.listen(port, '127.0.0.1');
await once(server, 'listening').catch((error: Error): never => fail(`${error.message}. Set PORT to another port.`));

process.on('SIGINT', shutDown).on('SIGTERM', shutDown);

const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
console.log(`The shop is open at ${url}, with its records in ${redis ? 'Redis' : 'SQLite'}.
Run this twice. The second answer is a replay, and there is one order:

  curl -i ${url}/orders -H 'Idempotency-Key: ${randomUUID()}' -H 'Content-Type: application/json' -d '{"item":"Teapot","quantity":1}'
`);

/** The requests finish first, then Onceward's pending writes, and only then do their connections close. */
async function shutDown(): Promise<void> {
  // Under npm, one Ctrl-C arrives twice.
  if (!server.listening) return;
  // A browser keeps spare connections open, which would hold the server up.
  setTimeout((): void => server.closeAllConnections(), 3000).unref();
  await once(server.close(), 'close');
  // This also waits for the handlers whose clients have gone.
  await idempotency.close();
  await meterProvider.shutdown();
  redis?.disconnect();
  database.close();
}

function fail(message: string): never {
  console.error(message);
  process.exit(1);
}
