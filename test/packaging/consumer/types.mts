// Only compiled. Each expected error shows that a type resolved, and not to `any`.
import { idempotent } from '@onceward/adapter-express';
import { idempotencyPlugin } from '@onceward/adapter-fastify';
import { createIdempotency } from '@onceward/core';
import { postgresStore } from '@onceward/store-postgres';
import { redisStore } from '@onceward/store-redis';
import { sqliteStore } from '@onceward/store-sqlite';
import express from 'express';
import fastify from 'fastify';
import { Redis } from 'ioredis';
import pg from 'pg';

export const idempotency = createIdempotency({ store: redisStore({ client: new Redis() }) });
createIdempotency({ store: postgresStore({ pool: new pg.Pool() }) });
createIdempotency({ store: sqliteStore({ path: 'orders.db' }) });
// @ts-expect-error A store is required.
createIdempotency({});

export const total: Promise<number> = idempotency.run({ name: 'sum', key: 'k', payload: 1 }, async () => 1);
// @ts-expect-error The result has the type that the work returns.
export const text: Promise<string> = idempotency.run({ name: 'sum', key: 'k', payload: 1 }, async () => 1);

express().post('/orders', idempotent(idempotency, { scope: (req) => req.get('user') ?? '' }), (req, res) => {
  res.json(req.idempotency?.number);
  // @ts-expect-error The attempt has no such member.
  res.json(req.idempotency?.missing);
});

const app = fastify();
app.register(idempotencyPlugin, { idempotency, scope: (request) => request.ip });
app.post('/orders', { config: { idempotent: { ttlMs: 60_000 } } }, async (request) => request.idempotency?.key);
// @ts-expect-error A duration is a number.
app.post('/refunds', { config: { idempotent: { ttlMs: '1h' } } }, async () => 'done');
