import { type Apply, ignore, type Maybe, setupError, storeFailure, type Transactions } from '@onceward/core/store';
import type { Pool, PoolClient, QueryConfig, QueryResult } from 'pg';
import { applyBatch, type Queryable } from './batch.js';

const NO_ACTIVE_TRANSACTION = '25P01';
const ENDED_BY_WORK = 'idempotency.join: the work ended the transaction. End it after the join has returned.';

function unavailable(cause: unknown): never {
  throw storeFailure(cause);
}

/**
 * Makes a SELECT run only in the transaction that `run` began, whose mark goes when it ends. The record's lock is held
 * from that statement to the commit, and a process that freezes in between must not keep it.
 */
function whileOpen(query: Queryable['query'], timeoutMs: number): Queryable {
  const guard = `set_config('idle_in_transaction_session_timeout', '${timeoutMs}', true)
    WHERE current_setting('onceward.open', true) = 'yes'`;
  return {
    async query(select, values) {
      const result = await query(`${select}, ${guard}`, values);
      if (result.rows.length > 0) return result;
      throw setupError('The work ended its own transaction. Leave that to Onceward, or use idempotency.join.');
    },
  };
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
      // The store's own statements have a timeout; the work's are the user's affair.
      const query = (text: string, values?: unknown[]): Promise<QueryResult> =>
        client.query({ text, values, query_timeout: timeoutMs } as QueryConfig).catch((error) => {
          const cameFromServer = 'severity' in error;
          if (!cameFromServer) noteBroken(error);
          throw error;
        });
      try {
        await query("BEGIN; SET LOCAL onceward.open = 'yes'").catch(unavailable);
        const value = await body(client, applyIn(whileOpen(query, timeoutMs), schema));
        const { command } = await query('COMMIT');
        if (command !== 'COMMIT') throw new Error('The transaction was rolled back, because a query in it had failed.');
        return value;
      } catch (error) {
        if (!broken) await query('ROLLBACK').catch(noteBroken);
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
      // Savepoints nest, so the rollback of one join would take the writes of another that overlaps it.
      if (await markJoined(tx, true)) {
        throw setupError('idempotency.join: a transaction has one join at a time. Await each; do not nest them.');
      }
      await tx.query('SAVEPOINT onceward', []).catch(explainNoTransaction);
      const leave = (): Promise<unknown> => tx.query('RELEASE onceward', []).then(() => markJoined(tx, false));
      try {
        const value = await body(async (operation) => {
          const outcome = await applyIn(tx, schema)(operation);
          // A claim that has vanished would be written anew, and record work whose rows were rolled back.
          if (!outcome && operation.kind === 'swap' && !(await markJoined(tx, true))) throw setupError(ENDED_BY_WORK);
          return outcome;
        });
        await leave();
        return value;
      } catch (error) {
        await tx.query('ROLLBACK TO onceward', []).then(leave).catch(ignore);
        throw error;
      }
    },
  };
}

/** Gives the mark as it was. It lives in the transaction, because an ORM's wrapper may be new for each call. */
async function markJoined(tx: Queryable, joined: boolean): Promise<boolean> {
  const { rows } = await tx.query(
    "SELECT current_setting('onceward.joined', true) AS was, set_config('onceward.joined', $1, true)",
    [String(joined)],
  );
  return (rows[0] as { was: string | null }).was === 'true';
}

function explainNoTransaction(error: { code?: string }): never {
  if (error.code !== NO_ACTIVE_TRANSACTION) throw error;
  throw setupError('idempotency.join: no transaction is open on this connection. Open one, or use transact.');
}
