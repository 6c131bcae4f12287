import { type CallOptions, join, run, transact } from './calls.js';
import type { Attempt } from './engine/attempt.js';
import { ENGINE, Engine } from './engine/engine.js';
import { checkIdempotencyOptions, type IdempotencyOptions } from './options.js';
import { forget, type Inspection, inspect, type Locator } from './records.js';
import { optionChecker, rule } from './rules.js';
import { createTokens, type Tokens } from './tokens.js';

export interface CloseOptions {
  /** How long to wait for running work and pending writes. Default: 10 seconds. */
  timeoutMs?: number | undefined;
}

/** `Tx` is the handle of the store's own transactions, and `Joinable` what it needs of the user's. */
export interface Idempotency<Tx = unknown, Joinable = unknown> {
  /** Runs `work` once for this name and key. Every retry gets a fresh, equal copy of its result. */
  run<T>(options: CallOptions, work: (attempt: Attempt<Tx>) => T | PromiseLike<T>): Promise<T>;
  /** Like `run`, and commits the writes of `work` and the record together: both or neither. */
  transact<T>(options: CallOptions, work: (tx: Tx, attempt: Attempt<Tx>) => T | PromiseLike<T>): Promise<T>;
  /** Like `transact`, inside a transaction that you opened and will commit. Synchronous on SQLite. */
  join<T>(tx: Joinable, options: CallOptions, work: (attempt: Attempt<Tx>) => T): Joined<Joinable, T>;
  readonly tokens: Tokens;
  inspect(locator: Locator): Promise<Inspection | undefined>;
  /** Removes a record, with its recovery points and its cached copy. Says whether there was one. */
  forget(locator: Locator): Promise<boolean>;
  /** Refuses new work, and waits for running work and pending writes. Rejects if the time runs out first. */
  close(options?: CloseOptions): Promise<void>;
}

/** A handle that answers queries with promises joins with one. */
type Joined<Joinable, T> = Joinable extends { query: unknown } ? Promise<Awaited<T>> : T;

const checkClose = optionChecker<CloseOptions>('idempotency.close', { timeoutMs: rule.delay(0) });

/**
 * @example
 * const idempotency = createIdempotency({ store: redisStore({ client: new Redis() }) });
 * const receipt = await idempotency.run({ name: 'charge', key: message.id, payload: order }, () => charge(order));
 */
export function createIdempotency<Tx, Joinable>(options: IdempotencyOptions<Tx, Joinable>): Idempotency<Tx, Joinable> {
  checkIdempotencyOptions(options);
  const engine = new Engine(options);
  const idempotency: Idempotency = {
    run: (call, work) => run(engine, call, work as () => never),
    transact: (call, work) => transact(engine, call, work as () => never),
    join: (tx, call, work) => join(engine, tx, call, work) as never,
    tokens: createTokens(engine),
    inspect: (locator) => inspect(engine, locator),
    forget: (locator) => forget(engine, locator),
    async close(given = {}) {
      checkClose(given);
      await engine.close(given.timeoutMs ?? 10_000);
    },
  };
  return Object.defineProperty(idempotency, ENGINE, { value: engine }) as Idempotency<Tx, Joinable>;
}
