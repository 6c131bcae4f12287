import { storeFailure } from '../errors.js';
import { newOwner, versionOf } from '../format/identity.js';
import { chain, isPending, type Maybe } from '../maybe.js';
import type { Batching, Operation, Outcome, Store, StoredRecord } from '../store/contract.js';
import type { Telemetry } from '../telemetry.js';
import { type Answers, type Carrier, Lane, type OnDoubt } from './lane.js';

export type Send = (operation: Operation, onDoubt?: OnDoubt) => Maybe<Outcome>;

const UNBATCHED: Batching = { size: 1, parallel: Number.POSITIVE_INFINITY };
const MAX_OVERWRITE_TRIES = 8;

/** The way to one store. Whatever goes wrong there comes out, in time, as an `IdempotencyError`. */
export class Link implements Carrier {
  readonly store: Store;
  readonly timeoutMs: number;
  readonly batching: Batching;
  readonly #telemetry: Telemetry;
  readonly #lanes = new Map<string | undefined, Lane>();
  #failedAt = Number.NEGATIVE_INFINITY;

  constructor(store: Store, timeoutMs: number, telemetry: Telemetry) {
    this.store = store;
    this.timeoutMs = timeoutMs;
    this.batching = store.batching ?? UNBATCHED;
    this.#telemetry = telemetry;
  }

  readonly send: Send = (operation, onDoubt) => {
    if (this.batching !== UNBATCHED) return this.#laneOf(operation.id).send(operation, onDoubt);
    const answers = this.apply([operation]);
    if (isPending(answers)) return this.#laneOf(operation.id).send(operation, onDoubt, answers);
    if (answers[0] instanceof Error) throw this.failure(answers[0]);
    return answers[0];
  };

  /** Puts `data` in place of whatever is there, or removes that. Says whether there was anything. */
  async overwrite(id: string, data?: string, ttlMs = 1): Promise<boolean> {
    const next = data === undefined ? undefined : { version: versionOf(newOwner(), 0), data, ttlMs };
    let expected: string | undefined;
    let existed = false;
    for (let tries = 0; tries < MAX_OVERWRITE_TRIES; tries++) {
      const outcome = await this.send({ kind: 'swap', id, expected, next });
      if (outcome === 'swapped') return existed;
      if (outcome !== 'busy') expected = outcome?.version;
      existed ||= expected !== undefined;
    }
    throw this.failure(new Error('an open transaction holds the record'));
  }

  failedWithin(durationMs: number): boolean {
    return performance.now() - this.#failedAt < durationMs;
  }

  failure(cause: unknown): Error {
    this.#failedAt = performance.now();
    this.#telemetry.count('storeError');
    return storeFailure(cause);
  }

  /** Never throws: a failed batch is an error for each of its operations. */
  apply(operations: readonly Operation[]): Maybe<Answers> {
    try {
      // A store that neither batches nor awaits, such as memory, makes no round trip to time.
      const startedAt = this.batching === UNBATCHED ? undefined : performance.now();
      const answers = this.store.apply(operations, this.timeoutMs);
      if (!isPending(answers)) return startedAt === undefined ? answers : this.#timed(answers, startedAt);
      const sentAt = startedAt ?? performance.now();
      return answers.then(
        (settled) => this.#timed(settled, sentAt),
        (cause) => failAll(operations, cause),
      );
    } catch (cause) {
      return failAll(operations, cause);
    }
  }

  #timed(answers: Answers, sentAt: number): Answers {
    this.#telemetry.instruments?.storeDuration.record((performance.now() - sentAt) / 1000);
    return answers;
  }

  #laneOf(id: string): Lane {
    const name = this.batching.laneOf?.(id);
    let lane = this.#lanes.get(name);
    if (!lane) {
      lane = new Lane(this);
      this.#lanes.set(name, lane);
    }
    return lane;
  }
}

function failAll(operations: readonly Operation[], cause: unknown): Answers {
  const error = storeFailure(cause);
  return operations.map(() => error);
}

export function read(send: Send, id: string): Maybe<StoredRecord | undefined> {
  return chain(send({ kind: 'read', id }), (outcome) => outcome as StoredRecord | undefined);
}
