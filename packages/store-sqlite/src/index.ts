import {
  type Apply,
  type Operation,
  type Outcome,
  optionChecker,
  rule,
  type Store,
  Sweeper,
  setupError,
} from '@onceward/core/store';
import type { Database } from 'better-sqlite3';
import { Connection } from './connection.js';
import type { Table } from './table.js';

export type SqliteStoreOptions =
  | {
      /** A file that the store opens, in WAL mode. Processes on one machine may share it. */
      path: string;
      database?: never;
    }
  | {
      /** Your own connection, which stays yours to close. The store sets `synchronous = FULL` on it. */
      database: Database;
      path?: never;
    };

const checkOptions = optionChecker<SqliteStoreOptions>('sqliteStore', {
  path: rule.text,
  database: rule.withMethod('pragma', 'a better-sqlite3 Database'),
});

const SWEEP_PATIENCE_MS = 1000;

/**
 * Keeps records in SQLite, durably, and commits them with your own rows in `transact`.
 *
 * @example
 * const idempotency = createIdempotency({ store: sqliteStore({ path: 'app.db' }) });
 */
export function sqliteStore(options: SqliteStoreOptions): Store<Database, Database> {
  checkOptions(options);
  if ((options.path === undefined) === (options.database === undefined)) {
    throw setupError('sqliteStore: give either "path" or "database".');
  }
  const connection = new Connection(options.path ?? options.database);
  let sweeping = false;
  const sweeper = new Sweeper((limit) =>
    connection.whenFree(
      (table) =>
        sweeping && connection.read(() => table.hasExpired()) ? connection.write(() => table.sweep(limit)) : 0,
      SWEEP_PATIENCE_MS,
    ),
  );

  function noteUse(operations: number): void {
    sweeping = true;
    sweeper.noteUse(operations);
  }

  /** Replays are answered without the write lock. From the first real write on, the batch shares one commit. */
  function applyBatch(table: Table, operations: readonly Operation[]): Outcome[] {
    const outcomes: Outcome[] = [];
    const [first] = operations;
    // An owner's swap is all but sure to write.
    if (first?.kind !== 'swap' || first.expected === undefined) {
      connection.read(() => {
        const before = table.now();
        for (const operation of operations) {
          const outcome = table.preview(operation, before);
          if (outcome === 'swapped') break;
          outcomes.push(outcome);
        }
      });
    }
    if (outcomes.length === operations.length) return outcomes;
    return connection.write(() => {
      const now = table.now();
      return outcomes.concat(operations.slice(outcomes.length).map((operation) => table.apply(operation, now)));
    });
  }

  function insideTransaction(table: Table): Apply {
    return (operation) => {
      if (!connection.database.inTransaction)
        throw setupError('The work ended its own transaction. Leave that to Onceward.');
      noteUse(1);
      return table.apply(operation, table.now());
    };
  }

  return {
    batching: { size: 512, parallel: 1 },
    apply(operations, timeoutMs) {
      noteUse(operations.length);
      return connection.whenFree((table) => applyBatch(table, operations), timeoutMs);
    },
    transactions: {
      synchronous: true,
      run: async (body, timeoutMs) =>
        connection.whenFree(
          (table) => connection.write(() => body(connection.database, insideTransaction(table))),
          timeoutMs,
        ),
      join(database, body) {
        if (database !== connection.database) {
          throw setupError('idempotency.join: pass the same connection that you gave to sqliteStore({ database }).');
        }
        if (!database.inTransaction)
          throw setupError('idempotency.join: no transaction is open. Open one, or use transact.');
        // Inside a transaction this is a savepoint.
        return database.transaction(() => body(insideTransaction(connection.joinedTable)))();
      },
    },
    close() {
      sweeping = false;
      sweeper.stop();
      connection.close();
    },
  };
}
