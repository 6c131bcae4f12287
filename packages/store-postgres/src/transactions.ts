import { type Apply, ignore, type Maybe, setupError, storeFailure, type Transactions } from '@onceward/core/store';
import type { Pool, PoolClient } from 'pg';
import { applyBatch, type Queryable } from './batch.js';

const NO_ACTIVE_TRANSACTION = '25P01';

function unavailable(cause: unknown): never {
  throw storeFailure(cause);
}

export function transactionsOn(
  pool: Pool,
  ready: (timeoutMs: number) => Promise<string>,
): Transactions<PoolClient, Queryable> {
  function applyIn(tx: Queryable, schema: string): Apply {
    return async (operation) => (await applyBatch(tx, schema, [operation]))[0];
  }

  return {
    synchronous: false,

    async run<T>(body: (tx: PoolClient, apply: Apply) => Maybe<T>, timeoutMs: number): Promise<T> {
      const schema = await ready(timeoutMs).catch(unavailable);
      const client = await pool.connect().catch(unavailable);
      let broken: unknown;
      const noteBroken = (error: unknown): void => {
        broken ??= error;
      };
      client.on('error', noteBroken);
      try {
        await client.query('BEGIN').catch(unavailable);
        const value = await body(client, async (operation) => {
          // The record's lock is held from here to the commit. A process that freezes in between must not keep it.
          // A savepoint fails outside a transaction, which shows that the work has ended this one.
          await client
            .query(`SAVEPOINT onceward; RELEASE onceward; SET LOCAL idle_in_transaction_session_timeout = ${timeoutMs}`)
            .catch(explain('The work ended its own transaction. Leave that to Onceward, or use idempotency.join.'));
          return applyIn(client, schema)(operation);
        });
        const { command } = await client.query('COMMIT');
        if (command !== 'COMMIT') throw new Error('The transaction was rolled back, because a query in it had failed.');
        return value;
      } catch (error) {
        await client.query('ROLLBACK').catch(noteBroken);
        throw broken ? storeFailure(error) : error;
      } finally {
        if (!broken) client.off('error', noteBroken);
        client.release(broken !== undefined);
      }
    },

    async join<T>(tx: Queryable, body: (apply: Apply) => Maybe<T>, timeoutMs: number): Promise<T> {
      if (typeof tx?.query !== 'function') {
        throw setupError(
          'idempotency.join: pass a pg client, or { query(sql, values) } for the transaction of an ORM.',
        );
      }
      const schema = await ready(timeoutMs).catch(unavailable);
      await tx
        .query('SAVEPOINT onceward', [])
        .catch(explain('idempotency.join: no transaction is open on this connection. Open one, or use transact.'));
      try {
        const value = await body(applyIn(tx, schema));
        await tx.query('RELEASE onceward', []);
        return value;
      } catch (error) {
        await tx
          .query('ROLLBACK TO onceward', [])
          .then(() => tx.query('RELEASE onceward', []))
          .catch(ignore);
        throw error;
      }
    },
  };
}

function explain(outsideTransaction: string): (error: { code?: string }) => never {
  return (error) => {
    throw error.code === NO_ACTIVE_TRANSACTION ? setupError(outsideTransaction) : error;
  };
}
