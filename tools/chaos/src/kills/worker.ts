// Posts each entry that it is sent to the ledger table, until it is killed.
import { randomUUID } from 'node:crypto';
import { createIdempotency, IdempotencyError } from '@onceward/core';
import type { Database } from 'better-sqlite3';
import type { PoolClient } from 'pg';
import { type Breakage, brokenBy } from '../common/broken-stores.js';
import { childSettings } from '../common/children.js';
import { openStore, type StoreAddress } from '../common/stores.js';

export interface WorkerSettings {
  address: StoreAddress;
  breakage: Breakage | undefined;
}

export interface Receipt {
  entry: number;
  /** Names the row. Absent if the entry has to be delivered again. */
  posting?: string;
  /** `attempt.number`, unless this was a replay. */
  attempt?: number | undefined;
}

const { address, breakage } = childSettings<WorkerSettings>();
const idempotency = createIdempotency({ store: brokenBy(breakage, await openStore(address)), leaseMs: 300 });

function post(tx: unknown, entry: number): string | Promise<string> {
  const posting = randomUUID();
  if (address.kind === 'postgres') {
    return (tx as PoolClient).query('INSERT INTO ledger VALUES ($1, $2)', [entry, posting]).then(() => posting);
  }
  (tx as Database).prepare('INSERT INTO ledger VALUES (?, ?)').run(entry, posting);
  return posting;
}

process.on('message', async (entry: number) => {
  const receipt: Receipt = { entry };
  try {
    receipt.posting = await idempotency.transact({ name: 'post', key: entry, payload: { entry } }, (tx, attempt) => {
      receipt.attempt = attempt.number;
      return post(tx, entry);
    });
  } catch (error) {
    if (!(error instanceof IdempotencyError && ['in-progress', 'store-unavailable'].includes(error.code))) throw error;
  }
  process.send?.(receipt);
});
process.send?.('ready');
