export type { CallOptions } from './calls.js';
export type { Attempt } from './engine/attempt.js';
export { type ErrorCode, IdempotencyError } from './errors.js';
export type { CustomRefusal, Problem } from './http/options.js';
export { createIdempotency, type Idempotency } from './idempotency.js';
export type { IdempotencyOptions } from './options.js';
export type { Inspection, Locator } from './records.js';
export type { Store } from './store/contract.js';
export type { IdempotencyEvent } from './telemetry.js';
