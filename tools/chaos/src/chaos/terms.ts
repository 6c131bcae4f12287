/** Short, so that a fault of a few seconds outlasts a lease. */
export const LEASE_MS = 2000;
export const STORE_TIMEOUT_MS = 500;

/** Milliseconds on the machine's monotonic clock, which all processes share and no fault skews. */
export function now(): number {
  const [seconds, nanoseconds] = process.hrtime();
  return seconds * 1000 + nanoseconds / 1e6;
}

/**
 * - `orders`: behind an adapter, with an effect outside the store.
 * - `payments`: behind an adapter, with a row written in `attempt.transact`.
 * - `transfers`: a row written in `idempotency.transact`.
 */
export type Route = 'orders' | 'payments' | 'transfers';

/** The body of every 201. */
export interface Answer {
  /** `user/key` */
  order: string;
  /** The request whose execution made it. */
  madeBy: number;
}
