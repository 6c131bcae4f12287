import { setupError, storeFailure } from '@onceward/core/store';

const NOT_PERMITTED = '42501';
const NO_ACTIVE_TRANSACTION = '25P01';
const TRANSACTION_ABORTED = '25P02';

/** Any other error is the driver's own, and leaves open what became of the statement. */
export function cameFromServer(error: object): boolean {
  return 'severity' in error;
}

export function unavailable(cause: unknown): never {
  throw storeFailure(cause);
}

/** For the store's own statements. Names the causes that lie with the app, and passes any other error on. */
export function explain(error: Error & { code?: string }): never {
  if (error.code === NOT_PERMITTED) {
    throw setupError(
      `postgresStore: ${error.message}. Its role, and any role that the work sets, needs SELECT, INSERT, UPDATE and ` +
        'DELETE on onceward_records and SELECT on onceward_migrations.',
    );
  }
  if (error.code !== TRANSACTION_ABORTED) throw error;
  throw new Error(
    'A query failed and aborted the transaction, so nothing was recorded. Let its error through, or use a savepoint.',
    { cause: error },
  );
}

export function ifNoTransaction(instead: () => Error): (error: { code?: string }) => never {
  return (error) => {
    throw error.code === NO_ACTIVE_TRANSACTION ? instead() : error;
  };
}
