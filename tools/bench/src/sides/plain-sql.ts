// What a careful team writes for itself: prepared statements, one for each operation, each its own durable commit.
import { hash } from 'node:crypto';
import Sqlite from 'better-sqlite3';
import pg from 'pg';
import type { Plan } from '../cell.js';
import { type Caller, LEDGER, type Payload, type Work } from './side.js';

interface Row {
  fingerprint: string;
  result: string | null;
}

const LEASE_MS = 30_000;
const TTL_MS = 86_400_000;
const IN_PROGRESS = new Error('The key is being worked on.');

const SCHEMA = `
  CREATE TABLE records (key text PRIMARY KEY, fingerprint text NOT NULL, result text, expires_at bigint NOT NULL);
  CREATE INDEX records_expiry ON records (expires_at);
  ${LEDGER.create}`;

const fingerprintOf = (payload: Payload): string => hash('sha256', JSON.stringify(payload), 'base64url');
const isInProgress = (error: unknown): boolean => error === IN_PROGRESS;

function replay(row: Row | undefined, fingerprint: string): unknown {
  if (row && row.fingerprint !== fingerprint) throw new Error('The key was used with another payload.');
  if (!row?.result) throw IN_PROGRESS;
  return JSON.parse(row.result);
}

/** Claims the key or reads its record. A replay takes no lock and writes nothing. */
const POSTGRES_CLAIM = `
  WITH live AS (SELECT fingerprint, result FROM records WHERE key = $1 AND expires_at > $3),
  claim AS (
    INSERT INTO records SELECT $1, $2, NULL, $3 + ${LEASE_MS} WHERE NOT EXISTS (SELECT FROM live)
    ON CONFLICT (key) DO UPDATE SET fingerprint = $2, result = NULL, expires_at = excluded.expires_at
    WHERE records.expires_at <= $3 RETURNING 1
  )
  SELECT false AS claimed, * FROM live UNION ALL SELECT true, NULL, NULL FROM claim`;
const POSTGRES_COMPLETE = 'UPDATE records SET result = $2, expires_at = $3 WHERE key = $1';

async function onPostgres({ cell, address }: Plan, work: Work): Promise<Caller['call']> {
  const pool = new pg.Pool({ connectionString: address });
  await pool.query(SCHEMA);

  async function once(db: pg.Pool | pg.PoolClient, key: string, payload: Payload, index: number): Promise<unknown> {
    const fingerprint = fingerprintOf(payload);
    const { rows } = await db.query({ name: 'claim', text: POSTGRES_CLAIM, values: [key, fingerprint, Date.now()] });
    if (!rows[0]?.claimed) return replay(rows[0], fingerprint);
    if (cell.api === 'transact') await db.query(LEDGER.insert);
    const result = await work(index);
    const values = [key, JSON.stringify(result), Date.now() + TTL_MS];
    await db.query({ name: 'complete', text: POSTGRES_COMPLETE, values });
    return result;
  }

  if (cell.api !== 'transact') return (key, payload, index) => once(pool, key, payload, index);
  return async (key, payload, index) => {
    const client = await pool.connect();
    try {
      await client.query('BEGIN');
      const result = await once(client, key, payload, index);
      await client.query('COMMIT');
      client.release();
      return result;
    } catch (error) {
      client.release(true);
      throw error;
    }
  };
}

function onSqlite({ cell, address }: Plan, work: Work): Caller['call'] {
  const database = new Sqlite(address);
  database.exec(`PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; ${SCHEMA}`);
  const select = database.prepare<[string, number], Row>(
    'SELECT fingerprint, result FROM records WHERE key = ? AND expires_at > ?',
  );
  const claim = database.prepare(
    `INSERT INTO records VALUES (?, ?, NULL, ?) ON CONFLICT (key) DO UPDATE
     SET fingerprint = excluded.fingerprint, result = NULL, expires_at = excluded.expires_at WHERE expires_at <= ?`,
  );
  const complete = database.prepare('UPDATE records SET result = ?, expires_at = ? WHERE key = ?');
  const addToLedger = database.prepare(LEDGER.insert);

  function once(key: string, payload: Payload, index: number): unknown {
    const fingerprint = fingerprintOf(payload);
    const now = Date.now();
    const row = select.get(key, now);
    if (row || claim.run(key, fingerprint, now + LEASE_MS, now).changes === 0) return replay(row, fingerprint);
    if (cell.api === 'transact') addToLedger.run();
    const result = work(index);
    complete.run(JSON.stringify(result), now + TTL_MS, key);
    return result;
  }

  const call = cell.api === 'transact' ? database.transaction(once).immediate : once;
  return async (key, payload, index) => call(key, payload, index);
}

export async function plainSqlCaller(plan: Plan, work: Work): Promise<Caller> {
  return { call: plan.cell.store === 'postgres' ? await onPostgres(plan, work) : onSqlite(plan, work), isInProgress };
}
