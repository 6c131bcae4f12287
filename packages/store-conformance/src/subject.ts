import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { createIdempotency, type Idempotency, IdempotencyError, type IdempotencyOptions } from '@onceward/core';
import {
  ID_LENGTH,
  type Operation,
  type Outcome,
  type Store,
  type StoredRecord,
  type Swap,
  VERSION_LENGTH,
  type Write,
} from '@onceward/core/store';
import { afterAll, beforeAll, expect } from 'vitest';

/** Gives a store on the same records as every other that it has given. */
export type OpenStore = () => Store | Promise<Store>;

export const HOUR_MS = 3_600_000;
/** No test is about speed, so a slow machine gets all the time it needs. */
export const PATIENCE_MS = 30_000;
export const SEED = 20_011;
export const PROCESSES = 3;

export function newId(): string {
  return randomBytes(ID_LENGTH).toString('base64url').slice(0, ID_LENGTH);
}

export function newWrite(data = 'data', ttlMs = HOUR_MS): Write {
  return { version: newId().slice(0, VERSION_LENGTH), data, ttlMs };
}

export function swapOf(id: string, expected: string | undefined, next: Write | undefined): Swap {
  return { kind: 'swap', id, expected, next };
}

/** Leases and results last for hours, so only `Subject.age` ends one. */
export function instanceOn(store: Store, options: Partial<IdempotencyOptions> = {}): Idempotency {
  return createIdempotency({ store, leaseMs: HOUR_MS, ttlMs: 3 * HOUR_MS, storeTimeoutMs: PATIENCE_MS, ...options });
}

/** A call's value, the code of its refusal, or the message of its own error. */
export function answerOf(call: Promise<unknown>): Promise<unknown> {
  return call.catch((error: Error) => (error instanceof IdempotencyError ? error.code : error.message));
}

/** The store under test, as several processes see it. */
export class Subject {
  readonly #stores: Store[] = [];

  constructor(open: OpenStore) {
    beforeAll(async () => {
      while (this.#stores.length < PROCESSES) this.#stores.push(await open());
    });
    afterAll(async () => {
      await Promise.all(this.#stores.map((store) => store.close?.()));
    });
  }

  store(process = 0): Store {
    return this.#stores[process % PROCESSES] as Store;
  }

  /** Keeps to the store's batch size and lanes, and asks again where it was busy, as the engine does. */
  async apply(operations: readonly Operation[], store: Store = this.store()): Promise<Outcome[]> {
    const { batching } = store;
    const outcomes = operations.map((): Outcome => 'busy');
    const deadline = performance.now() + PATIENCE_MS;
    for (let first = 0; first >= 0; first = outcomes.indexOf('busy')) {
      expect(performance.now(), 'the store stays busy with no transaction open').toBeLessThan(deadline);
      const lanes = operations.map(({ id }) => batching?.laneOf?.(id));
      const waiting = [...operations.entries()].filter(([at]) => outcomes[at] === 'busy' && lanes[at] === lanes[first]);
      const batch = waiting.slice(0, batching?.size ?? 1);
      const answers = await store.apply(
        batch.map(([, operation]) => operation),
        PATIENCE_MS,
      );
      expect(answers, 'one answer for each operation').toHaveLength(batch.length);
      for (const [index, [at]] of batch.entries()) {
        const answer = answers[index];
        if (answer instanceof Error) throw answer;
        outcomes[at] = answer;
      }
    }
    return outcomes;
  }

  async read(id: string, store?: Store): Promise<StoredRecord | undefined> {
    return (await this.apply([{ kind: 'read', id }], store))[0] as StoredRecord | undefined;
  }

  async swap(id: string, expected: string | undefined, next: Write | undefined, store?: Store): Promise<Outcome> {
    return (await this.apply([swapOf(id, expected, next)], store))[0];
  }

  /** A new record, and the write that made it. */
  async create(data?: string, ttlMs?: number): Promise<[id: string, write: Write]> {
    const [id, write] = [newId(), newWrite(data, ttlMs)];
    expect(await this.swap(id, undefined, write)).toBe('swapped');
    return [id, write];
  }

  /** Leaves a record as `ms` of waiting would. One that is due expires by the store's own clock. */
  async age(id: string, ms: number): Promise<void> {
    const record = await this.read(id);
    if (!record) return;
    const { version, data, remainingMs } = record;
    const ttlMs = Math.max(1, Math.floor(remainingMs - ms));
    expect(await this.swap(id, version, { version, data, ttlMs })).toBe('swapped');
    if (ttlMs === 1) await this.expiry(id);
  }

  async expiry(id: string): Promise<void> {
    const deadline = performance.now() + PATIENCE_MS;
    while (await this.read(id)) {
      expect(performance.now(), 'the record never expires').toBeLessThan(deadline);
      await sleep(1);
    }
  }
}
