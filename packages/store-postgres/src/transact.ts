import { type Apply, type Maybe, storeFailure } from '@onceward/core/store';
import type { PoolClient, QueryConfig, QueryResult } from 'pg';
import { applyIn, type Queryable } from './batch.js';
import { cameFromServer, ifNoTransaction, unavailable } from './errors.js';
import { endedByWork, Loan } from './loan.js';

const MARK = "SET LOCAL onceward.open = 'yes'";

/**
 * Makes a SELECT run only in the transaction that `transact` began, whose mark goes when it ends. The record's lock is
 * held from that statement to the commit, and a process that freezes in between must not keep it.
 */
function whileOpen(query: Queryable['query'], loan: Loan, timeoutMs: number): Queryable {
  const guard = `set_config('idle_in_transaction_session_timeout', '${timeoutMs}', true)
    WHERE current_setting('onceward.open', true) = 'yes'`;
  return {
    async query(select, values) {
      if (loan.misuse) throw loan.misuse;
      const result = await query(`${select}, ${guard}`, values);
      if (result.rows.length > 0) return result;
      // RESET ALL clears the mark too. A savepoint fails only outside a transaction.
      await query(`SAVEPOINT onceward; RELEASE onceward; ${MARK}`, []).catch(ifNoTransaction(endedByWork));
      return query(`${select}, ${guard}`, values);
    },
  };
}

/** Runs `body` in a transaction on `client`, and releases that. */
export async function transact<T>(
  client: PoolClient,
  schema: string,
  body: (tx: PoolClient, apply: Apply) => Maybe<T>,
  timeoutMs: number,
  onWrite: () => void,
): Promise<T> {
  let isBroken = false;
  let isStuck = false;
  const noteBroken = (): void => {
    isBroken = true;
  };
  client.on('error', noteBroken);
  // The store's own statements have a timeout; the work's are the user's affair.
  const send = (text: string, values?: unknown[]): Promise<QueryResult> =>
    client.query({ text, values, query_timeout: timeoutMs } as QueryConfig);
  const query = (text: string, values?: unknown[]): Promise<QueryResult> =>
    send(text, values).catch((error) => {
      if (!cameFromServer(error)) noteBroken();
      throw error;
    });
  const loan = new Loan(client, onWrite);
  try {
    await query(`BEGIN; ${MARK}`).catch(unavailable);
    const value = await body(loan.tx, applyIn(whileOpen(query, loan, timeoutMs), schema));
    loan.isOver = true;
    const { command } = await query('COMMIT');
    if (command !== 'COMMIT') throw new Error('The transaction was rolled back, because a query in it had failed.');
    return value;
  } catch (error) {
    loan.isOver = true;
    // A rollback that is stuck behind a slow query of the work says nothing of the store.
    if (!isBroken) isStuck = await send('ROLLBACK').then(() => false, Boolean);
    throw isBroken ? storeFailure(error) : error;
  } finally {
    if (!isBroken && !isStuck) client.off('error', noteBroken);
    client.release(isBroken || isStuck);
  }
}
