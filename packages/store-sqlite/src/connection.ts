import { setTimeout as sleep } from 'node:timers/promises';
import { type Maybe, storeFailure } from '@onceward/core/store';
import Sqlite, { type Database } from 'better-sqlite3';
import { Table } from './table.js';

/** Thrown where a lock can't be had just now. */
const LOCKED = Symbol('locked');

const LOG_BYTES = 40 * 1_048_576;

/**
 * Ids are random, so each new key dirties an index page of its own. Small pages make that less to write, and a long
 * log writes each back less often. A file that exists already keeps its page size.
 */
function tuneOwnFile(database: Database): void {
  database.exec('PRAGMA page_size = 2048; PRAGMA journal_mode = WAL');
  // A commit that has split a page walks the whole cache, so the driver's 16 MB cost more than they save.
  database.exec('PRAGMA cache_size = -4000');
  database.pragma(`wal_autocheckpoint = ${LOG_BYTES / Number(database.pragma('page_size', { simple: true }))}`);
}

/** One connection, whose waits for a lock never block the event loop: that would also stop leases being renewed. */
export class Connection {
  readonly #path: string | undefined;
  #database: Database;
  #table: Table | undefined;
  #readsCanWait = false;

  constructor(source: string | Database) {
    this.#path = typeof source === 'string' ? source : undefined;
    this.#database = typeof source === 'string' ? new Sqlite(source) : source;
    try {
      this.#ready();
    } catch (error) {
      if (error !== LOCKED) throw error;
    }
  }

  get database(): Database {
    if (this.#path !== undefined && !this.#database.open) this.#database = new Sqlite(this.#path);
    return this.#database;
  }

  /** For use inside the user's transaction. A table made there may be rolled back, so it isn't remembered. */
  get joinedTable(): Table {
    return this.#table ?? new Table(this.database);
  }

  /** Runs `work`, again and again while it meets a lock, for at most `timeoutMs`. */
  whenFree<T>(work: (table: Table) => T, timeoutMs: number, deadline?: number): Maybe<T> {
    try {
      return work(this.#ready());
    } catch (error) {
      if (error !== LOCKED) throw error;
      const until = deadline ?? performance.now() + timeoutMs;
      if (performance.now() >= until) throw storeFailure('the SQLite database stayed locked');
      return sleep(1 + Math.random() * 2).then(() => this.whenFree(work, timeoutMs, until));
    }
  }

  /** Takes the read lock once for all of `work`. Outside WAL mode, a writer blocks that too. Only inside `whenFree`. */
  read<T>(work: () => T): T {
    const { database } = this;
    database.exec('BEGIN');
    try {
      return this.#readsCanWait ? this.#withoutWaiting(work) : work();
    } finally {
      if (database.inTransaction) database.exec('ROLLBACK');
    }
  }

  /** Commits all of `work` or none. Only inside `whenFree`. */
  write<T>(work: () => T): T {
    const { database } = this;
    // The same as IMMEDIATE in WAL mode. In the others, it spares the commit a wait for readers.
    this.#withoutWaiting(() => database.exec('BEGIN EXCLUSIVE'));
    try {
      const value = work();
      database.exec('COMMIT');
      return value;
    } finally {
      if (database.inTransaction) database.exec('ROLLBACK');
    }
  }

  close(): void {
    // Closing an in-memory database would drop its records.
    if (this.#path === undefined || this.#database.memory) return;
    this.#table = undefined;
    this.#database.close();
  }

  #ready(): Table {
    const { database } = this;
    // The user has a transaction open on this connection, and its rollback would take our writes with it.
    if (database.inTransaction) throw LOCKED;
    this.#table ??= this.#withoutWaiting(() => {
      if (this.#path !== undefined) tuneOwnFile(database);
      // Set even where it reads as FULL: unless it has been set, entering WAL mode lowers it.
      database.pragma(`synchronous = ${Math.max(2, Number(database.pragma('synchronous', { simple: true })))}`);
      this.#readsCanWait = !database.memory && database.pragma('journal_mode', { simple: true }) !== 'wal';
      return new Table(database);
    });
    return this.#table;
  }

  #withoutWaiting<T>(work: () => T): T {
    const { database } = this;
    const busyTimeout = database.pragma('busy_timeout', { simple: true });
    database.exec('PRAGMA busy_timeout = 0');
    try {
      return work();
    } catch (error) {
      throw String((error as { code?: string }).code).startsWith('SQLITE_BUSY') ? LOCKED : error;
    } finally {
      database.exec(`PRAGMA busy_timeout = ${busyTimeout}`);
    }
  }
}
