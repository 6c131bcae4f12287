// Receives events signed as in the Standard Webhooks specification, and credits each payment once.
import { type Idempotency, IdempotencyError } from '@onceward/core';
import type { Database } from 'better-sqlite3';
import express, { type Express, type NextFunction, type Request, type Response } from 'express';
import { Webhook, WebhookVerificationError } from 'standardwebhooks';

interface PaymentEvent {
  type: string;
  data: { account: string; cents: number };
}

/** It has no unique key: only Onceward keeps an entry from being doubled. */
export const LEDGER_TABLE = 'CREATE TABLE IF NOT EXISTS ledger (account TEXT NOT NULL, cents INTEGER NOT NULL)';

/** Longer than the sender goes on retrying. */
const REMEMBER_MS = 30 * 24 * 3_600_000;

export function createReceiver(idempotency: Idempotency<Database>, secret: string): Express {
  const webhook = new Webhook(secret);

  async function receive(req: Request, res: Response): Promise<void> {
    // The signature comes first, or anyone could use up an event's id. It covers the id and the bytes as they were sent.
    const { type, data } = webhook.verify(req.body ?? '', req.headers as Record<string, string>) as PaymentEvent;
    if (type === 'payment.succeeded') {
      // The payload is `data` alone, because a sender may put a new timestamp around it with each delivery.
      const call = { name: type, key: req.get('webhook-id') as string, payload: data, ttlMs: REMEMBER_MS };
      await idempotency.transact(call, (tx: Database): void => {
        tx.prepare('INSERT INTO ledger VALUES (?, ?)').run(data.account, data.cents);
      });
    }
    res.sendStatus(204);
  }

  return express()
    .post('/webhooks', express.raw({ type: '*/*' }), receive)
    .use(answerError);
}

/** `in-progress` must not be a 2xx: the first delivery may still fail, and the sender would never try again. */
function answerError(error: unknown, _req: Request, res: Response, next: NextFunction): void {
  if (error instanceof WebhookVerificationError) res.sendStatus(401);
  else if (error instanceof IdempotencyError && error.status !== 500)
    res.status(error.status).json({ code: error.code });
  else next(error);
}
