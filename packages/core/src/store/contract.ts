import type { Maybe } from '../maybe.js';

/** The length of every record id, in base64url characters. */
export const ID_LENGTH = 24;
/** The length of every version, in base64url characters. */
export const VERSION_LENGTH = 12;

/** A live record. An expired one counts as absent, whether or not it has been removed yet. */
export interface StoredRecord {
  readonly version: string;
  /** Any well-formed Unicode text, NUL included. It means nothing to the store. */
  readonly data: string;
  /** The time until it expires, by the store's own clock. */
  readonly remainingMs: number;
}

export interface Write {
  readonly version: string;
  readonly data: string;
  /** A whole number, at least 1. */
  readonly ttlMs: number;
}

export interface Read {
  readonly kind: 'read';
  readonly id: string;
}

/** Atomically: if the live record's version is `expected` (`undefined`: there is none), put `next` in its place. */
export interface Swap {
  readonly kind: 'swap';
  readonly id: string;
  readonly expected: string | undefined;
  /** `undefined` removes the record. */
  readonly next: Write | undefined;
}

export type Operation = Read | Swap;

/**
 * - `'swapped'`: the swap is done and durable.
 * - A record, or `undefined` for none: what a read or a failed swap found.
 * - `'busy'`: nothing was written, because an open transaction holds the record.
 */
export type Outcome = 'swapped' | 'busy' | StoredRecord | undefined;

/** Applies one operation, and throws if that fails. */
export type Apply = (operation: Operation) => Maybe<Outcome>;

/** How the operations of one event-loop turn are grouped for `apply`. */
export interface Batching {
  /** The most operations in one batch. */
  readonly size: number;
  /** The most batches under way at once, in each lane. */
  readonly parallel: number;
  /** For a sharded store: a batch holds one lane's operations, and a silent lane stalls no other. */
  laneOf?(id: string): string;
  /** Called when a batch has gone unanswered for the whole timeout. */
  onSilence?(): void;
}

/** Lets a record be written in the same transaction as the user's own rows. */
export interface Transactions<Tx, Joinable> {
  /** Whether `body` has to finish without awaiting. */
  readonly synchronous: boolean;
  /**
   * Runs `body` in a new transaction. Resolves only if that committed. An asynchronous store calls `onWrite` within each
   * write that `body` makes through `tx`, which shows the steps that a rollback would spoil.
   */
  run<T>(body: (tx: Tx, apply: Apply) => Maybe<T>, timeoutMs: number, onWrite?: () => void): Promise<T>;
  /** Runs `body` inside the user's open transaction, and undoes its writes if it throws. */
  join<T>(tx: Joinable, body: (apply: Apply) => Maybe<T>, timeoutMs: number): Maybe<T>;
}

/** Keeps opaque, expiring records. It knows nothing of states, leases or tokens, and never drops a live record. */
export interface Store<Tx = unknown, Joinable = unknown> {
  /**
   * Answers each operation, in order: with an `Error` for one that failed alone. Each is atomic; the batch need not be.
   * After `timeoutMs` the caller has given up, so the store may too.
   */
  apply(operations: readonly Operation[], timeoutMs: number): Maybe<readonly (Outcome | Error)[]>;
  /** Without it, each operation is applied alone and at once. */
  readonly batching?: Batching;
  readonly transactions?: Transactions<Tx, Joinable>;
  /** The form that this store takes as `cache`, where losing a record does no harm. */
  asCache?(): Store;
  /** Frees what the store opened itself. A store that is used again opens it again. */
  close?(): Maybe<void>;
}
