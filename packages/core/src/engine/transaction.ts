import { types } from 'node:util';
import { setupError, storeFailure } from '../errors.js';
import type { Event } from '../machine.js';
import { chain, ignore, isPending, type Maybe } from '../maybe.js';
import { type Store, type Transactions, VERSION_LENGTH } from '../store/contract.js';
import { type Lease, leaseLost } from './lease.js';
import { OpenTransaction } from './open-transaction.js';

const ASYNC_WORK =
  "This store's transactions are synchronous, and code after an await would run outside them, and write on each retry. " +
  'Pass a plain function, and do async work before it or in attempt.step.';

/** Thrown to roll back a recovery point that an earlier commit, whose reply was lost, had recorded after all. */
export const ALREADY_RECORDED = Symbol('already recorded');

/** Refuses misuse before anything is written. */
export function transactionsOf(store: Store, work: unknown): Transactions<unknown, unknown> {
  const { transactions } = store;
  if (!transactions) {
    throw setupError('This store has no transactions. Use postgresStore or sqliteStore, or use run and attempt.step.');
  }
  if (typeof work !== 'function') throw setupError('The work of a transaction must be a function.');
  if (transactions.synchronous && types.isAsyncFunction(work)) throw setupError(ASYNC_WORK);
  return transactions;
}

/** A plain function can return a promise too, which shows only once it has run. Throwing rolls it back. */
export function fitFor<T>({ synchronous }: Transactions<unknown, unknown>, value: Maybe<T>): Maybe<T> {
  if (!synchronous || !isPending(value)) return value;
  if (value instanceof Promise) value.catch(ignore);
  throw setupError(ASYNC_WORK);
}

/** Commits the user's writes and the owner's `eventFor` their value: both or neither. */
export async function commit<T>(
  lease: Lease,
  work: (tx: unknown) => Maybe<T>,
  eventFor: (value: T) => Event,
): Promise<T> {
  const { engine, link, writer } = lease;
  const transactions = transactionsOf(engine.link.store, work);
  if (link !== engine.link) throw storeFailure('a transaction cannot run on the fallback store');
  if (lease.transaction) throw setupError('An attempt has one transaction at a time. Await each; do not nest them.');
  const open = new OpenTransaction();
  lease.transaction = open;
  try {
    await lease.renewing;
    return await transactions.run(
      (tx, apply) => {
        const record = (value: T): Maybe<T> =>
          chain(writer.drive(eventFor(value), apply, writer.own), (outcome) => {
            if (outcome === 'done') return value;
            if (outcome === 'already-recorded') throw ALREADY_RECORDED;
            lease.lose();
            throw leaseLost();
          });
        const value = open.enter(transactions.synchronous, () => work(tx));
        return chain(fitFor(transactions, value), record);
      },
      link.timeoutMs,
      open.noteWrite,
    );
  } catch (error) {
    // Whether the write stands is unknown. A guess that matches no version makes the next swap look.
    writer.own = { state: lease.held, remainingMs: 0, mine: true, version: writer.owner.padEnd(VERSION_LENGTH, '.') };
    throw error;
  } finally {
    open.close();
    lease.transaction = undefined;
  }
}
