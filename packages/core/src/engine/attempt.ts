import { IdempotencyError, setupError } from '../errors.js';
import { downstreamKey } from '../format/identity.js';
import { decodeValue, encodeValue, notKept } from '../format/values.js';
import type { Point } from '../machine.js';
import type { Maybe } from '../maybe.js';
import type { Call } from './call.js';
import { type Lease, leaseLost } from './lease.js';
import type { Step } from './open-transaction.js';
import { ALREADY_RECORDED, commit } from './transaction.js';

/** One run of the work. `Tx` is the store's transaction handle. */
export interface Attempt<Tx = unknown> {
  readonly key: string;
  /** 1, then 2… after a takeover. Above 1, an earlier attempt may have had effects. */
  readonly number: number;
  /** Aborts when this attempt has lost its lease, or has been cut off from the store for as long as one lasts. */
  readonly signal: AbortSignal;
  /** A key for a payment provider or another service: the same on every attempt, and different for each label. */
  downstreamKey(label: string): string;
  /** A recovery point: after a crash or a failure, the retry gets the recorded value and skips `work`. */
  step<T>(name: string, work: () => T | PromiseLike<T>): Promise<T>;
  /** A recovery point that is recorded in the same transaction as the writes of `work`. Postgres and SQLite only. */
  transact<T, Handle extends Tx = Tx>(name: string, work: (tx: Handle) => T | PromiseLike<T>): Promise<T>;
}

/** The functions are getters so that they survive destructuring, and cost nothing until they are used. */
export class RunningAttempt implements Attempt {
  readonly key: string;
  readonly number: number;
  readonly #call: Call;
  /** Absent inside a joined transaction, which needs no lease. */
  readonly #lease: Lease | undefined;
  #names: Set<string> | undefined = undefined;

  constructor(call: Call, number: number, lease?: Lease) {
    this.key = call.key;
    this.number = number;
    this.#call = call;
    this.#lease = lease;
  }

  get signal(): AbortSignal {
    return this.#lease?.signal ?? new AbortController().signal;
  }

  get downstreamKey(): Attempt['downstreamKey'] {
    return (label) => {
      if (this.#call.derived) {
        throw setupError("key: 'derived' has no downstreamKey: the same order placed again would get the same one.");
      }
      return downstreamKey(this.#call.id, requireName('downstreamKey', label));
    };
  }

  get step(): Attempt['step'] {
    return (name, work) => {
      // Thrown, not rejected: that rolls the transaction back.
      if (this.#lease?.transaction?.isInSynchronousWork) {
        throw setupError('A step cannot be awaited inside a synchronous transaction. Put it before or after.');
      }
      return this.#recover(name, work, async (lease) => {
        const step: Step = { hasWritten: false };
        const value = await (lease.transaction ? lease.transaction.follow(step, work) : work());
        // After a rollback, skipping such a step would lose its writes, and running it would repeat its other effects.
        await lease.record(this.#point(lease, name, value, !step.hasWritten));
        if (lease.lost) throw leaseLost();
        return value;
      });
    };
  }

  get transact(): Attempt['transact'] {
    return <T, Handle>(name: string, work: (tx: Handle) => T | PromiseLike<T>) =>
      this.#recover(name, work, async (lease): Promise<T> => {
        let point: Point | undefined;
        try {
          const value = await commit(lease, work as (tx: unknown) => Maybe<T>, (made) => {
            point = this.#point(lease, name, made);
            return { type: 'record', held: lease.held, leaseMs: lease.call.terms.leaseMs, point };
          });
          lease.hold(point as Point);
          return value;
        } catch (error) {
          if (error !== ALREADY_RECORDED) throw error;
          return this.#valueOf(lease, findPoint(lease.writer.found?.state.points, name) as Point);
        }
      });
  }

  async #recover<T>(name: string, work: unknown, run: (lease: Lease) => Promise<T>): Promise<T> {
    const lease = this.#lease;
    requireName('A recovery point', name);
    if (typeof work !== 'function') throw setupError(`The work of recovery point "${name}" must be a function.`);
    if (!lease) throw setupError('A joined transaction has no recovery points: it commits or rolls back as a whole.');
    if (!lease.takesPoints)
      throw setupError(`Recovery point "${name}" comes after the result. Await it before answering.`);
    if (lease.lost) throw leaseLost();
    this.#names ??= new Set();
    if (this.#names.has(name)) throw setupError(`Recovery point "${name}" is used twice. Give each its own name.`);
    this.#names.add(name);
    const recorded = findPoint(lease.held.points, name);
    try {
      return recorded ? this.#valueOf(lease, recorded) : await lease.holdDuring(() => run(lease));
    } catch (error) {
      this.#names.delete(name);
      throw error;
    }
  }

  #point({ engine, call }: Lease, name: string, value: unknown, keep = true): Point {
    return [name, engine.sealer.seal(call.id, keep ? encodeValue(value, call.terms.maxResultBytes) : notKept())];
  }

  #valueOf<T>({ engine, call }: Lease, [name, stored]: Point): T {
    const value = engine.sealer.open(call.id, stored);
    if (value !== notKept()) return decodeValue(value) as T;
    throw new IdempotencyError(
      'result-not-kept',
      `Recovery point "${name}" has run, but the request cannot go on from there: its value was not kept. ` +
        'A recovery point must return plain data within maxResultBytes, and a step must not write through a transaction around it.',
    );
  }
}

function findPoint(points: readonly Point[] | undefined, name: string): Point | undefined {
  return points?.find((point) => point[0] === name);
}

function requireName(owner: string, name: unknown): string {
  if (typeof name === 'string' && name !== '') return name;
  throw setupError(`${owner} needs a name: a non-empty string.`);
}
