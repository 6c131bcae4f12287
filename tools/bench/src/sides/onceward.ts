import { randomBytes } from 'node:crypto';
import { createIdempotency, type Idempotency, IdempotencyError, type Store } from '@onceward/core';
import { ID_LENGTH, type Operation, VERSION_LENGTH } from '@onceward/core/store';
import { memoryStore } from '@onceward/store-memory';
import { postgresStore } from '@onceward/store-postgres';
import { redisStore } from '@onceward/store-redis';
import { sqliteStore } from '@onceward/store-sqlite';
import Sqlite, { type Database } from 'better-sqlite3';
import { Redis } from 'ioredis';
import pg from 'pg';
import type { Plan } from '../cell.js';
import { times } from '../payloads/random.js';
import { type Caller, LEDGER, type Work } from './side.js';

export const NAME = 'orders';

export interface Onceward {
  idempotency: Idempotency;
  empty(): void;
}

function openStore({ cell, address }: Plan): Store {
  switch (cell.store) {
    case 'memory':
      return memoryStore(cell.liveRecords ? { maxBytes: 2 ** 31 } : {});
    case 'redis':
      return redisStore({ client: new Redis(address) });
    case 'sqlite':
      return sqliteStore({ path: address });
    case 'postgres':
      return postgresStore({ pool: new pg.Pool({ connectionString: address }) });
  }
}

const FILL_BATCH = 2000;
const FILL_TIMEOUT_MS = 60_000;
/** About the size of a record with a 200 B result. */
const FILLER_BYTES = 260;

/** Writes straight to the store, in large batches: a million calls would take minutes. */
async function fill(store: Store, records: number): Promise<void> {
  const text = (length: number, bytes: Buffer, index: number): string =>
    bytes.toString('base64url', index * 33, index * 33 + Math.floor((length * 3) / 4));
  for (let written = 0; written < records; written += FILL_BATCH) {
    const bytes = randomBytes(33 * FILL_BATCH + FILLER_BYTES);
    const batch = times(FILL_BATCH, (index): Operation => {
      const next = {
        version: text(VERSION_LENGTH, bytes, index),
        data: text(FILLER_BYTES, bytes, index),
        ttlMs: 3_600_000,
      };
      return { kind: 'swap', id: text(ID_LENGTH, bytes, index), expected: undefined, next };
    });
    const refused = (await store.apply(batch, FILL_TIMEOUT_MS)).filter((outcome) => outcome !== 'swapped');
    if (refused.length > 0) throw new Error('The store did not take a record.', { cause: refused[0] });
  }
}

export async function openOnceward(plan: Plan): Promise<Onceward> {
  const store = openStore(plan);
  // As many statements under way as the pool has connections.
  if (plan.side === 'unbatched') Object.assign(store, { batching: { size: 1, parallel: 10 } });
  if (plan.cell.liveRecords) await fill(store, plan.side === '10,000 records' ? 10_000 : plan.cell.liveRecords);
  return {
    idempotency: createIdempotency({ store }),
    empty(): void {
      if (plan.cell.store === 'memory') Object.assign(store, memoryStore());
    },
  };
}

async function transacting({ cell, address }: Plan, idempotency: Idempotency, work: Work): Promise<Caller['call']> {
  if (cell.store === 'postgres') {
    await new pg.Pool({ connectionString: address }).query(LEDGER.create);
    return (key, payload, index) =>
      idempotency.transact({ name: NAME, key, payload }, async (tx) => {
        await (tx as pg.PoolClient).query(LEDGER.insert);
        return work(index);
      });
  }
  new Sqlite(address).exec(LEDGER.create).close();
  let insert: Sqlite.Statement<[]> | undefined;
  return (key, payload, index) =>
    idempotency.transact({ name: NAME, key, payload }, (tx) => {
      insert ??= (tx as Database).prepare<[]>(LEDGER.insert);
      insert.run();
      return work(index);
    });
}

export async function oncewardCaller(plan: Plan, { idempotency, empty }: Onceward, work: Work): Promise<Caller> {
  const run: Caller['call'] = (key, payload, index) => idempotency.run({ name: NAME, key, payload }, () => work(index));
  return {
    call: plan.cell.api === 'transact' ? await transacting(plan, idempotency, work) : run,
    isInProgress: (error) => error instanceof IdempotencyError && error.code === 'in-progress',
    empty,
  };
}
