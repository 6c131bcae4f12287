// What the reader's own app would supply to the code in the docs.
import type { Server } from 'node:http';
import type { Idempotency, Store } from '@onceward/core';
import type { Queryable } from '@onceward/store-postgres';
import type { Application, RequestHandler } from 'express';
import type { onRequestAsyncHookHandler } from 'fastify';
import type { MiddlewareHandler } from 'hono';
import type { Redis } from 'ioredis';
import type { Generated, Kysely } from 'kysely';
import type { Pool, PoolClient } from 'pg';

interface User {
  id: string;
}

interface Order {
  id: number;
  cents: number;
}

declare module 'fastify' {
  interface FastifyRequest {
    user: User;
  }
}

declare module 'hono' {
  interface ContextVariableMap {
    user: User;
  }
}

declare global {
  namespace Express {
    interface Request {
      user: User;
    }
  }

  const idempotency: Idempotency<PoolClient, Queryable>;
  const store: Store;
  const pool: Pool;
  const client: Redis;
  const db: Kysely<{ ledger: { id: Generated<number>; cents: number } }>;
  function myStore(options: { client: Redis }): Store;

  const app: Application;
  const server: Server;
  const auth: RequestHandler;
  const pay: RequestHandler;
  const authenticate: onRequestAsyncHookHandler;
  const requireUser: MiddlewareHandler;
  function userIdOf(request: Request): Promise<string | undefined>;

  const message: { id: string; body: Order; redeliverLater(): Promise<void> };
  function placeOrder(body: unknown): Promise<Order>;
  function charge(order: Order, key: string): Promise<string>;
  function insertOrder(tx: PoolClient, body: unknown): Promise<Order>;
  function insertReceipt(tx: PoolClient, order: Order, payment: string): Promise<void>;
}
