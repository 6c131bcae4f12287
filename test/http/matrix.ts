import { join } from 'node:path';
import { startPostgres, startRedis, tempDir } from '@onceward/services';
import { memoryStore } from '@onceward/store-memory';
import { postgresStore } from '@onceward/store-postgres';
import { redisStore } from '@onceward/store-redis';
import { sqliteStore } from '@onceward/store-sqlite';
import express5 from 'express';
import express4 from 'express4';
import { Redis } from 'ioredis';
import pg from 'pg';
import { afterAll, beforeAll, describe } from 'vitest';
import { expressKit } from './kits/express.js';
import { fastifyKit } from './kits/fastify.js';
import { fetchKit, honoKit } from './kits/fetch.js';
import { serve } from './support.js';

export const kits = [
  expressKit('Express 5', express5),
  expressKit('Express 4', express4),
  fastifyKit,
  fetchKit,
  honoKit,
];

const stores = {
  memory: async () => ({ store: memoryStore() }),
  sqlite: async () => ({ store: sqliteStore({ path: join(tempDir('http').path, 'records.db') }) }),
  async redis() {
    const server = await startRedis();
    const client = new Redis(server.url);
    return { store: redisStore({ client }), stop: () => client.quit().then(server.stop) };
  },
  async postgres() {
    const server = await startPostgres();
    const pool = new pg.Pool({ connectionString: server.url });
    return { store: postgresStore({ pool }), stop: () => pool.end().then(server.stop) };
  },
};

export const EVERY_STORE = Object.keys(stores);
/** One that answers at once and one that makes an answer wait: adapters take different paths for them. */
export const BOTH_PACES = ['memory', 'redis'];

export function onEachStore(storeNames, define) {
  describe.each(storeNames)('on %s', (storeName) => {
    let started;
    beforeAll(async () => {
      started = await stores[storeName]();
    });
    afterAll(async () => {
      await started.store.close?.();
      await started.stop?.();
    });
    define(() => started.store);
  });
}

/** Defines the same tests for every adapter on each of the stores. */
export function onEveryAdapter(storeNames, define) {
  onEachStore(storeNames, (store) => {
    for (const kit of kits) describe(kit.name, () => define((setup) => serve(kit, store(), setup), kit, store));
  });
}
