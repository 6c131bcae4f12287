// The main job: one order is sent many times over HTTP. `load` is `import` or `require`.
const { once } = require('node:events');
const express = require('express');

const stores = {
  memory: async (load) => (await load('@onceward/store-memory')).memoryStore(),
  sqlite: async (load, path) => (await load('@onceward/store-sqlite')).sqliteStore({ path }),
  async redis(load, url) {
    const { Redis } = require('ioredis');
    return (await load('@onceward/store-redis')).redisStore({ client: new Redis(url) });
  },
  async postgres(load, connectionString) {
    const { Pool } = require('pg');
    return (await load('@onceward/store-postgres')).postgresStore({ pool: new Pool({ connectionString }) });
  },
};

async function orderManyTimes(idempotency, idempotent) {
  let runs = 0;
  const app = express().use(express.json());
  app.post('/orders', idempotent(idempotency, { scope: () => 'ada' }), (_req, res) => {
    res.status(201).json({ order: ++runs });
  });
  const server = app.listen(0, '127.0.0.1');
  await once(server, 'listening');

  const headers = { 'content-type': 'application/json', 'idempotency-key': crypto.randomUUID() };
  async function order(amount) {
    const url = `http://127.0.0.1:${server.address().port}/orders`;
    const response = await fetch(url, { method: 'POST', headers, body: JSON.stringify({ amount }) });
    const { order, code } = await response.json();
    return { status: response.status, replayed: response.headers.get('idempotent-replayed'), order, code };
  }
  await Promise.all(Array.from({ length: 20 }, () => order(10)));
  return { retry: await order(10), changed: await order(99), runs };
}

function print(result) {
  process.stdout.write(JSON.stringify(result), () => process.exit());
}

async function main(load) {
  const [store, address] = process.argv.slice(2);
  const { createIdempotency } = await load('@onceward/core');
  const { idempotent } = await load('@onceward/adapter-express');
  const job = await orderManyTimes(createIdempotency({ store: await stores[store](load, address) }), idempotent);
  // The drivers are CommonJS, so this cache holds them however they were loaded.
  const files = Object.keys(require.cache);
  const drivers = ['better-sqlite3', 'ioredis', 'pg'].filter((name) =>
    files.some((file) => file.includes(`/node_modules/${name}/`)),
  );
  print({ ...job, drivers });
}

module.exports = { main, orderManyTimes, print };
