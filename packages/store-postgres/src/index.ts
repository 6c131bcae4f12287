import {
  ignore,
  type Operation,
  type Outcome,
  optionChecker,
  rule,
  type Store,
  Sweeper,
  setupError,
} from '@onceward/core/store';
import type { Pool, PoolClient } from 'pg';
import { applyBatch, type Queryable } from './batch.js';
import { Connections } from './connections.js';
import { explain, unavailable } from './errors.js';
import { join } from './join.js';
import { migrate } from './schema.js';
import { transact } from './transact.js';

export type { Queryable } from './batch.js';
export { migrationSql } from './schema.js';

export interface PostgresStoreOptions {
  /** It stays yours to end. While it is full, the store opens up to two more connections with the same settings. */
  pool: Pool;
  /** An existing schema for the store's table. Default: the one that `search_path` gives. */
  schema?: string | undefined;
}

const checkOptions = optionChecker<PostgresStoreOptions>('postgresStore', {
  pool: rule.required({
    expects: 'a pg Pool: new pg.Pool()',
    accepts: (pool) => typeof (pool as Pool | null)?.totalCount === 'number',
  }),
  schema: rule.text,
});

const SERIALIZATION_FAILURE = '40001';
/** The schema, the table or the function. */
const MISSING = ['3F000', '42P01', '42883'];
const SWEEP_TIMEOUT_MS = 30_000;

/** pg's own promise is reachable from the old generation, so each answer would stay until a full collection. */
function byCallback(client: PoolClient): Queryable {
  return {
    query: (sql, values) =>
      new Promise((resolve, reject) => {
        client.query(sql, values, (error, result) => (error ? reject(error) : resolve(result)));
      }),
  };
}

/**
 * Keeps records in Postgres, and commits them with your own rows in `transact`.
 *
 * @example
 * const idempotency = createIdempotency({ store: postgresStore({ pool: new pg.Pool() }) });
 */
export function postgresStore(options: PostgresStoreOptions): Store<PoolClient, Queryable> {
  checkOptions(options);
  const connections = new Connections(options.pool);
  let migrated: Promise<string> | undefined;

  const sweeper = new Sweeper(async (limit) => {
    const table = `${await migrated}.onceward_records`;
    const sql = `DELETE FROM ${table} WHERE ctid = ANY (ARRAY(
      SELECT ctid FROM ${table} WHERE expires_at <= now() ORDER BY expires_at LIMIT $1 FOR UPDATE SKIP LOCKED))`;
    return (await connections.use((client) => client.query(sql, [limit]), SWEEP_TIMEOUT_MS)).rowCount ?? 0;
  });

  /** Gives the schema's quoted name, once the table is there. */
  function ready(timeoutMs: number, operations = 1): Promise<string> {
    sweeper.noteUse(operations);
    migrated ??= connections
      .use((client) => migrate(client, options.schema), 5 * timeoutMs)
      .catch((error) => {
        migrated = undefined;
        return explain(error);
      });
    return migrated;
  }

  async function apply(operations: readonly Operation[], timeoutMs: number): Promise<Outcome[]> {
    const schema = await ready(timeoutMs, operations.length);
    return connections.use(async (client) => {
      for (;;) {
        try {
          return await applyBatch(byCallback(client), schema, operations);
        } catch (error) {
          const { code = '' } = error as { code?: string };
          // The database has come back empty, so the next batch creates the table again.
          if (MISSING.includes(code)) migrated = undefined;
          // Only where the database's default isolation is above READ COMMITTED. The timeout ends the tries.
          if (code !== SERIALIZATION_FAILURE) throw error;
        }
      }
    }, timeoutMs);
  }

  return {
    // A batch takes one advisory lock for each write, and Postgres budgets 64 locks a connection by default.
    batching: { size: 32, parallel: 2 },
    apply,
    transactions: {
      synchronous: false,
      async run(body, timeoutMs, onWrite) {
        const schema = await ready(timeoutMs).catch(unavailable);
        return transact(await options.pool.connect().catch(unavailable), schema, body, timeoutMs, onWrite ?? ignore);
      },
      async join(tx, body, timeoutMs) {
        if (typeof tx?.query !== 'function') {
          throw setupError(
            'idempotency.join: pass a pg client, or { query(sql, values) } for the transaction of an ORM.',
          );
        }
        return join(tx, await ready(timeoutMs).catch(unavailable), body, timeoutMs);
      },
    },
    close() {
      sweeper.stop();
      return connections.close();
    },
  };
}
