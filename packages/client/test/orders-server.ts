import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { idempotent, issueToken } from '@onceward/adapter-express';
import { createIdempotency } from '@onceward/core';
import { memoryStore } from '@onceward/store-memory';
import express from 'express';
import multer from 'multer';
import { onTestFinished } from 'vitest';

/** Express with the real adapter. `orders` is the ledger; a test holds or fails the handler through `before`. */
export async function ordersServer() {
  const idempotency = createIdempotency({ store: memoryStore() });
  const scope = (req) => req.get('Authorization') ?? 'guest';
  const app = express();
  const state = { app, orders: [], posts: [], before: async (_res) => {} };

  async function order(req, res) {
    await state.before(res);
    if (res.headersSent) return;
    const { _idempotency_token, ...fields } = req.body ?? {};
    state.orders.push(req.file ? { ...fields, file: String(req.file.buffer) } : fields);
    res.status(201).send(`Order ${state.orders.length}`);
  }

  app.use('/client', express.static(fileURLToPath(new URL('../dist', import.meta.url))));
  app.use(express.json(), express.urlencoded(), multer().single('file'), (req, _res, next) => {
    if (req.method === 'POST') state.posts.push(req.path);
    next();
  });
  app.post('/token', issueToken(idempotency, { scope }));
  app.post('/orders', idempotent(idempotency, { scope }), order);
  app.post('/spend', idempotent(idempotency, { scope, key: 'token' }), order);
  app.post('/spend-or-replay', idempotent(idempotency, { scope, key: 'token', replay: true }), order);

  const server = app.listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(async () => {
    server.closeAllConnections();
    server.close();
    await idempotency.close();
  });
  const { port } = server.address();
  return Object.assign(state, { port, url: `http://127.0.0.1:${port}` });
}
