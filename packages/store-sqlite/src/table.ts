import { type Operation, type Outcome, setupError } from '@onceward/core/store';
import type { Database, Statement } from 'better-sqlite3';

/** Applied in order, once each. A released step never changes. */
const MIGRATIONS = [
  `CREATE TABLE onceward_records (
     id TEXT PRIMARY KEY NOT NULL,
     version TEXT NOT NULL,
     data TEXT NOT NULL,
     expires_at INTEGER NOT NULL
   );
   CREATE INDEX onceward_records_expiry ON onceward_records (expires_at)`,
];

type Row = [version: string, data: string, expiresAt: number];

function schemaVersion(database: Database): number {
  if (!database.prepare("SELECT 1 FROM sqlite_master WHERE name = 'onceward_migrations'").get()) return 0;
  const version = Number(database.prepare('SELECT max(version) FROM onceward_migrations').pluck().get());
  if (version > MIGRATIONS.length) throw setupError('sqliteStore: a later release has migrated this file. Upgrade.');
  return version;
}

function migrate(database: Database): void {
  if (schemaVersion(database) === MIGRATIONS.length) return;
  const upgrade = database.transaction(() => {
    database.exec('CREATE TABLE IF NOT EXISTS onceward_migrations (version INTEGER PRIMARY KEY)');
    for (let version = schemaVersion(database); version < MIGRATIONS.length; version++) {
      database.exec(`${MIGRATIONS[version]}; INSERT INTO onceward_migrations VALUES (${version + 1})`);
    }
  });
  upgrade.immediate();
}

/** The records' table, migrated, with its statements prepared. Locking is the caller's. */
export class Table {
  readonly #clock: Statement<[], number>;
  readonly #select: Statement<[string, number], Row>;
  readonly #insert: Statement<[string, string, string, number, number]>;
  readonly #update: Statement<[string, string, number, string, string, number]>;
  readonly #delete: Statement<[string]>;
  readonly #anyExpired: Statement<[number]>;
  readonly #sweep: Statement<[number, number]>;

  constructor(database: Database) {
    migrate(database);
    const prepare = <Values extends unknown[], Result>(sql: string): Statement<Values, Result> =>
      database.prepare<Values, Result>(sql).safeIntegers(false) as Statement<Values, Result>;
    this.#clock = prepare<[], number>("SELECT CAST(unixepoch('subsec') * 1000 AS INTEGER)").pluck();
    this.#select = prepare<[string, number], Row>(
      'SELECT version, data, expires_at FROM onceward_records WHERE id = ? AND expires_at > ?',
    ).raw();
    this.#insert = prepare(
      `INSERT INTO onceward_records (id, version, data, expires_at) VALUES (?, ?, ?, ?)
       ON CONFLICT (id) DO UPDATE SET version = excluded.version, data = excluded.data, expires_at = excluded.expires_at
       WHERE expires_at <= ?`,
    );
    this.#update = prepare(
      'UPDATE onceward_records SET version = ?, data = ?, expires_at = ? WHERE id = ? AND version = ? AND expires_at > ?',
    );
    this.#delete = prepare('DELETE FROM onceward_records WHERE id = ?');
    this.#anyExpired = prepare('SELECT 1 FROM onceward_records WHERE expires_at <= ? LIMIT 1');
    this.#sweep = prepare(
      'DELETE FROM onceward_records WHERE rowid IN (SELECT rowid FROM onceward_records WHERE expires_at <= ? LIMIT ?)',
    );
  }

  now(): number {
    return this.#clock.get() as number;
  }

  /** What the operation would come to. It writes nothing, so it needs no lock. */
  preview(operation: Operation, now: number): Outcome {
    const row = this.#select.get(operation.id, now);
    if (operation.kind === 'swap' && operation.expected === row?.[0]) return 'swapped';
    return row && { version: row[0], data: row[1], remainingMs: row[2] - now };
  }

  /** Only inside a transaction. */
  apply(operation: Operation, now: number): Outcome {
    if (operation.kind === 'swap' && operation.next) {
      const { id, expected } = operation;
      const { version, data, ttlMs } = operation.next;
      const { changes } =
        expected === undefined
          ? this.#insert.run(id, version, data, now + ttlMs, now)
          : this.#update.run(version, data, now + ttlMs, id, expected, now);
      if (changes > 0) return 'swapped';
    }
    const outcome = this.preview(operation, now);
    if (outcome === 'swapped') this.#delete.run(operation.id);
    return outcome;
  }

  hasExpired(): boolean {
    return this.#anyExpired.get(this.now()) !== undefined;
  }

  sweep(limit: number): number {
    return this.#sweep.run(this.now(), limit).changes;
  }
}
