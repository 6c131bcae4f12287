import { randomUUID } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { idempotent, issueToken } from '@onceward/adapter-express';
import type { Idempotency, Problem } from '@onceward/core';
import type { Database } from 'better-sqlite3';
import express, { type Express, type Handler, type NextFunction, type Request, type Response } from 'express';
import type { CounterReader } from './counters.js';
import { BASKET_RULE, type Basket, findOrder, listOrders, type Order, parseBasket, saveOrder } from './orders.js';
import type { Payments } from './payments.js';
import { checkoutPage, receiptPage, refusalPage } from './views.js';

export interface Shop {
  idempotency: Idempotency;
  /** Whether the records share the orders' database, and so can share their transactions. */
  recordsInDatabase: boolean;
  database: Database;
  payments: Payments;
  counters: CounterReader;
}

/** This shop has no sign-in. In yours, authenticate first and return the user's id, so that keys are per user. */
function customerOf(_req: Request): string {
  return 'guest';
}

export function createApp({ idempotency, recordsInDatabase, database, payments, counters }: Shop): Express {
  /** After a crash at any line, the retry skips what was recorded: one charge and one order. */
  async function orderOnce(basket: Basket, { idempotency: attempt }: Request): Promise<Order> {
    const charge = (): Promise<number> => payments.charge(attempt.downstreamKey('charge'), basket.cents);
    const payment = await attempt.step('charge', charge);
    if (recordsInDatabase) return attempt.transact('order', (tx: Database): Order => saveOrder(tx, basket, payment));
    // Redis has no part in the order's transaction. There the unique payment covers a crash inside this step.
    return attempt.step('order', (): Order => saveOrder(database, basket, payment));
  }

  async function orderUnprotected(basket: Basket): Promise<Order> {
    return saveOrder(database, basket, await payments.charge(randomUUID(), basket.cents));
  }

  const app = express();
  app.use(express.json(), express.urlencoded());

  app.post('/orders', idempotent(idempotency, { scope: customerOf }), orderRoute(orderOnce));

  // A browser can't retry by itself, so a second submit waits for the first and is sent to the same receipt.
  app.post(
    '/checkout/submit',
    idempotent(idempotency, { scope: customerOf, key: 'token', replay: true, waitMs: 10_000, formatRefusal }),
    orderRoute(orderOnce),
  );
  app.post('/token', issueToken(idempotency, { scope: customerOf }));
  app.get('/checkout', async (req: Request, res: Response): Promise<void> => {
    const token = await idempotency.tokens.issue({ scope: customerOf(req) });
    // The back button must find this page, and its token, in the browser's cache. Both no-store and a POST to this
    // same URL would take it out, and the order could be placed again.
    res.set('Cache-Control', 'private, no-cache').send(checkoutPage(token));
  });

  app.get('/orders', (_req: Request, res: Response): void => {
    res.json({ ...listOrders(database), chargedCents: payments.totalCents() });
  });
  app.get('/orders/:id', (req: Request<{ id: string }>, res: Response): void => {
    const order = findOrder(database, req.params.id);
    if (!order) res.sendStatus(404);
    else if (wantsHtml(req)) res.vary('Accept').send(receiptPage(order));
    else res.vary('Accept').json(order);
  });

  // The rest serves the tour. Leave it out of your copy.
  app.post('/unprotected/orders', orderRoute(orderUnprotected));
  app.get('/counters', async (_req: Request, res: Response): Promise<void> => {
    res.json(await counters.totals());
  });
  app.use(folder('../public', import.meta.url));
  app.use('/page', folder('page', import.meta.url));
  app.use('/client', folder('.', import.meta.resolve('@onceward/client')));

  app.use(answerError);
  return app;
}

function orderRoute(place: (basket: Basket, req: Request) => Promise<Order>): Handler {
  return async (req: Request, res: Response): Promise<void> => {
    const basket = parseBasket(req.body);
    if (!basket) {
      res.status(400).json({ error: BASKET_RULE });
      return;
    }
    const order = await place(basket, req);
    if (wantsHtml(req)) res.redirect(303, `/orders/${order.id}`);
    else res.status(201).location(`/orders/${order.id}`).json(order);
  };
}

function formatRefusal({ code }: Problem, req: Request): { headers: Record<string, string>; body: string } | undefined {
  if (!wantsHtml(req)) return undefined;
  return { headers: { 'Content-Type': 'text/html; charset=utf-8' }, body: refusalPage(code) };
}

/** The body parsers mark the errors that are the caller's with `expose`. A 500 frees the key for a retry. */
function answerError(
  error: Error & { status: number; expose?: boolean },
  _req: Request,
  res: Response,
  _next: NextFunction,
): void {
  if (!error.expose) console.error(error);
  res.status(error.expose ? error.status : 500).json({ error: error.expose ? error.message : 'Please try again.' });
}

function wantsHtml(req: Request): boolean {
  return req.accepts('json', 'html') === 'html';
}

function folder(path: string, base: string): Handler {
  return express.static(fileURLToPath(new URL(path, base)));
}
