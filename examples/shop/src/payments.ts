import { setTimeout as sleep } from 'node:timers/promises';
import type { Database } from 'better-sqlite3';

export interface Payments {
  /** Charges once for each key, and returns the payment's id. */
  charge(key: string, cents: number): Promise<number>;
  totalCents(): number;
}

const LATENCY_MS = 300;

/** Stands in for a payment provider: it is slow, it honours keys, and no transaction of the shop's can undo it. */
export function paymentStandIn(database: Database): Payments {
  database.exec('CREATE TABLE IF NOT EXISTS payments (id INTEGER PRIMARY KEY, key TEXT UNIQUE, cents INTEGER)');
  const insert = database.prepare('INSERT INTO payments (key, cents) VALUES (?, ?) ON CONFLICT DO NOTHING');
  const find = database
    .prepare<[string, number], number>('SELECT id FROM payments WHERE key = ? AND cents = ?')
    .pluck();
  const total = database.prepare<[], number>('SELECT sum(cents) FROM payments').pluck();
  return {
    async charge(key: string, cents: number): Promise<number> {
      insert.run(key, cents);
      await sleep(LATENCY_MS);
      const id = find.get(key, cents);
      if (id === undefined) throw new Error('This payment key was used for another amount.');
      return id;
    },
    totalCents: (): number => total.get() ?? 0,
  };
}
