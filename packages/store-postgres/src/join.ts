import { type Apply, ignore, type Maybe, setupError, storeFailure } from '@onceward/core/store';
import { applyIn, type Queryable } from './batch.js';
import { cameFromServer, ifNoTransaction } from './errors.js';

const NOT_OPEN = 'idempotency.join: no transaction is open on this connection. Open one, or use transact.';
const ENDED_BY_WORK = 'idempotency.join: the work ended the transaction. End it after the join has returned.';
/** pg's `query_timeout` has no code. */
const TIMED_OUT = 'Query read timeout';

/** Runs `body` under a savepoint in the user's transaction. */
export async function join<T>(
  tx: Queryable,
  schema: string,
  body: (apply: Apply) => Maybe<T>,
  timeoutMs: number,
): Promise<T> {
  // Savepoints nest, so the rollback of one join would take the writes of another that overlaps it.
  if (await markJoined(tx, true)) {
    throw setupError('idempotency.join: a transaction has one join at a time. Await each; do not nest them.');
  }
  await tx.query('SAVEPOINT onceward', []).catch(ifNoTransaction(() => setupError(NOT_OPEN)));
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
    if (await undo(tx, performance.now() + timeoutMs)) {
      await leave().catch(ignore);
      throw error;
    }
    // A caller that caught the error and committed would keep half of the work. Only a client can be stopped from that.
    (tx as { end?(): unknown }).end?.();
    throw storeFailure(new Error('the failed join could not be undone. Do not commit', { cause: error }));
  }
}

/** False if the work's writes may still be there. pg drops a statement that times out behind a slow query of the work. */
async function undo(tx: Queryable, deadline: number): Promise<boolean> {
  try {
    await tx.query('ROLLBACK TO onceward', []);
    return true;
  } catch (thrown) {
    // An ORM may wrap the driver's error.
    const error = Object((thrown as Error).cause ?? thrown);
    // The server's refusal means that the transaction has ended, or can now only roll back.
    if (cameFromServer(error)) return true;
    return error.message === TIMED_OUT && performance.now() < deadline && undo(tx, deadline);
  }
}

/** Gives the mark as it was. It lives in the transaction, because an ORM's wrapper may be new for each call. */
async function markJoined(tx: Queryable, joined: boolean): Promise<boolean> {
  const { rows } = await tx.query(
    "SELECT current_setting('onceward.joined', true) AS was, set_config('onceward.joined', $1, true)",
    [String(joined)],
  );
  return (rows[0] as { was: string | null }).was === 'true';
}
