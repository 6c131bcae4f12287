import type { ErrorCode } from '../errors.js';
import type { State } from '../machine.js';
import type { Terms } from '../options.js';
import type { Lease } from './lease.js';

/** One request, however it was named. */
export interface Call {
  readonly id: string;
  readonly name: string;
  readonly key: string;
  readonly scope: string;
  readonly fingerprint: string;
  readonly terms: Terms;
  /** A token or a transaction lives in the store itself, so no fallback can stand in. */
  readonly needsStore: boolean;
  /** A derived key comes round again for a new request, so it can't be handed to a provider. */
  readonly derived: boolean;
  readonly caller: { hasHungUp(): boolean } | undefined;
}

export interface Replay {
  readonly kind: 'replay';
  /** As stored: perhaps sealed. */
  readonly result: string;
}

/** A value, not an error: a storm of duplicates shouldn't pay for stack traces. */
export interface Refusal {
  readonly kind: 'refusal';
  readonly code: ErrorCode;
  /** With `mismatch`: the phase of the other request's record. */
  readonly phase?: State['phase'] | undefined;
}

/** What to do with a call: run it under this lease, replay or refuse. */
export type Verdict = Lease | Replay | Refusal;

export const IN_PROGRESS: Refusal = { kind: 'refusal', code: 'in-progress' };

/** The answer of a record that the caller can't claim. */
export function verdictOn({ phase, fingerprint, result }: State, call: Call): Replay | Refusal {
  if (fingerprint !== call.fingerprint) return { kind: 'refusal', code: 'mismatch', phase };
  return phase === 'completed' ? { kind: 'replay', result } : IN_PROGRESS;
}
