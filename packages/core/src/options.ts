import type { MeterProvider } from '@opentelemetry/api';
import { type EncryptionOptions, encryptionRule } from './format/sealing.js';
import { optionChecker, type Rules, rule } from './rules.js';
import type { Store } from './store/contract.js';
import type { IdempotencyEvent } from './telemetry.js';

/** The options that a route or a call may set for itself. */
export interface TermOptions {
  /** How long a result is replayed; it must exceed the clients' retry window. Default: 24 hours. */
  ttlMs?: number | undefined;
  /** How long a dead owner blocks its key. Default: 30 seconds. */
  leaseMs?: number | undefined;
  /** How long a duplicate waits for the result before `in-progress`. Default: 0. */
  waitMs?: number | undefined;
  /** After a lapsed lease, run again (`'retry'`, the default) or answer `outcome-unknown` (`'hold'`). */
  afterCrash?: 'retry' | 'hold' | undefined;
  /** A larger result reaches the first caller only; retries get `result-not-kept`. Default: 1 MiB. */
  maxResultBytes?: number | undefined;
}

export type Terms = { readonly [Name in keyof TermOptions]-?: NonNullable<TermOptions[Name]> };

export interface IdempotencyOptions<Tx = unknown, Joinable = unknown> extends TermOptions {
  store: Store<Tx, Joinable>;
  /** Keeps services that share a store apart. Default: `'default'`. */
  namespace?: string | undefined;
  /** Past it, `store-unavailable`, and the work does not run. Default: 2 seconds. */
  storeTimeoutMs?: number | undefined;
  /** Answers duplicates of completed work ahead of `store`. */
  cache?: Store | undefined;
  /** Takes over while `store` is down, in place of refusing. With `memoryStore()` it protects one process only. */
  fallback?: Store | undefined;
  /** Seals results at rest. */
  encryption?: EncryptionOptions | undefined;
  /** Called once for each request. What it throws harms no request. */
  onEvent?: ((event: IdempotencyEvent) => unknown) | undefined;
  /** Default: the global one, also when that is registered later. */
  meterProvider?: MeterProvider | undefined;
}

export const DEFAULT_TERMS: Terms = {
  ttlMs: 86_400_000,
  leaseMs: 30_000,
  waitMs: 0,
  afterCrash: 'retry',
  maxResultBytes: 1_048_576,
};

export const termRules: Rules<TermOptions> = {
  ttlMs: rule.lifetime,
  leaseMs: rule.delay(1),
  waitMs: rule.delay(0),
  afterCrash: rule.oneOf('retry', 'hold'),
  // Encoded and sealed, a result must still fit in one string.
  maxResultBytes: rule.bytes(128 * 1_048_576),
};

const storeRule = rule.withMethod('apply', 'a store, such as memoryStore() or redisStore({ client })');
// A function has `apply` too, and passing the factory itself is an easy slip.
const store = { ...storeRule, accepts: (value: unknown) => typeof value === 'object' && storeRule.accepts(value) };

export const checkIdempotencyOptions = optionChecker<IdempotencyOptions>('createIdempotency', {
  store: rule.required(store),
  namespace: rule.text,
  ...termRules,
  storeTimeoutMs: rule.delay(1),
  cache: store,
  fallback: store,
  encryption: encryptionRule,
  onEvent: rule.function,
  meterProvider: rule.withMethod('getMeter', 'an OpenTelemetry MeterProvider'),
});

export function resolveTerms(base: Terms, given: TermOptions): Terms {
  return {
    ttlMs: given.ttlMs ?? base.ttlMs,
    leaseMs: given.leaseMs ?? base.leaseMs,
    waitMs: given.waitMs ?? base.waitMs,
    afterCrash: given.afterCrash ?? base.afterCrash,
    maxResultBytes: given.maxResultBytes ?? base.maxResultBytes,
  };
}
