// Every rule about a record. No I/O, clock or randomness: time enters only as the store's `remainingMs`.
//
// Invariants, given that each write is a compare-and-swap on the record that was seen:
// 1. A record has at most one owner. It gets a new one only when absent, released, or its lease has lapsed.
// 2. Only the owner renews, completes or releases.
// 3. A completed record never changes its result; it only expires.
// 4. While a record exists its fingerprint is fixed, its recovery points only grow and its number never falls.

/** A recovery point: its name and its encoded value. */
export type Point = readonly [name: string, value: string];

export interface State {
  /** `released` is NotExist with a past: the work failed after a takeover or a recovery point. */
  readonly phase: 'processing' | 'released' | 'completed';
  readonly fingerprint: string;
  readonly number: number;
  /** While processing: how long the record outlives its lease. The lease has lapsed once no more than this remains. */
  readonly keepMs: number;
  readonly points: readonly Point[];
  readonly result: string;
}

/** A record as the caller last saw it. NotExist is `undefined`. */
export interface Seen {
  readonly state: State;
  readonly remainingMs: number;
  /** Whether the caller wrote it, perhaps without ever hearing the store's reply. */
  readonly mine: boolean;
}

export type Event =
  | {
      readonly type: 'claim';
      readonly fingerprint: string;
      readonly leaseMs: number;
      readonly ttlMs: number;
      /** `report` lets the caller look for other signs of the owner's life first. */
      readonly onLapse: 'report' | 'retry' | 'hold';
    }
  | { readonly type: 'renew'; readonly held: State; readonly leaseMs: number }
  | { readonly type: 'record'; readonly held: State; readonly leaseMs: number; readonly point: Point }
  | { readonly type: 'complete'; readonly held: State; readonly result: string }
  | { readonly type: 'release'; readonly held: State };

export type Outcome =
  'run' | 'replay' | 'mismatch' | 'in-progress' | 'lapsed' | 'outcome-unknown' | 'done' | 'already-recorded' | 'lost';

export interface Decision {
  /** It holds only once the write, if any, has succeeded. */
  readonly outcome: Outcome;
  readonly write?: { readonly state: State; readonly ttlMs: number } | 'remove';
}

export const NO_POINTS: readonly Point[] = [];

export function processing(fingerprint: string, number: number, keepMs: number, points: readonly Point[]): State {
  return { phase: 'processing', fingerprint, number, keepMs, points, result: '' };
}

export function released(fingerprint: string, number: number, points: readonly Point[]): State {
  return { phase: 'released', fingerprint, number, keepMs: 0, points, result: '' };
}

export function completed(fingerprint: string, number: number, result: string): State {
  return { phase: 'completed', fingerprint, number, keepMs: 0, points: NO_POINTS, result };
}

export function leaseLeftMs({ state, remainingMs }: Seen): number {
  return state.phase === 'processing' ? Math.max(0, remainingMs - state.keepMs) : 0;
}

export function transition(seen: Seen | undefined, event: Event): Decision {
  return event.type === 'claim' ? claim(seen, event) : actAsOwner(seen, event);
}

function claim(seen: Seen | undefined, event: Event & { type: 'claim' }): Decision {
  const { fingerprint, leaseMs, ttlMs } = event;
  let number = 1;
  if (seen) {
    const { state } = seen;
    if (state.fingerprint !== fingerprint) return { outcome: 'mismatch' };
    if (state.phase === 'completed') return { outcome: 'replay' };
    number = state.number;
    if (state.phase === 'processing' && !seen.mine) {
      if (leaseLeftMs(seen) > 0) return { outcome: 'in-progress' };
      if (event.onLapse !== 'retry') return { outcome: event.onLapse === 'hold' ? 'outcome-unknown' : 'lapsed' };
      number += 1;
    }
  }
  const state = processing(fingerprint, number, ttlMs, seen?.state.points ?? NO_POINTS);
  return { outcome: 'run', write: { state, ttlMs: leaseMs + ttlMs } };
}

/** An absent record is written anew from what the owner holds: a store that came back empty frees no key. */
function actAsOwner(seen: Seen | undefined, event: Exclude<Event, { type: 'claim' }>): Decision {
  if (seen && !seen.mine) return { outcome: 'lost' };
  const { fingerprint, number, keepMs } = event.held;
  if (event.type === 'complete') {
    // Writing its own result again makes the store confirm it, where the first reply was lost.
    const result = seen?.state.phase === 'completed' ? seen.state.result : event.result;
    return { outcome: 'done', write: { state: completed(fingerprint, number, result), ttlMs: keepMs } };
  }
  if (seen && seen.state.phase !== 'processing') return { outcome: 'done' };

  let points = union(seen?.state.points ?? NO_POINTS, event.held.points);
  if (event.type === 'release') {
    if (number > 1 || points.length > 0) {
      return { outcome: 'done', write: { state: released(fingerprint, number, points), ttlMs: keepMs } };
    }
    return seen ? { outcome: 'done', write: 'remove' } : { outcome: 'done' };
  }
  if (event.type === 'record') {
    if (points.some(([name]) => name === event.point[0])) return { outcome: 'already-recorded' };
    points = [...points, event.point];
  }
  const state = processing(fingerprint, number, keepMs, points);
  return { outcome: 'done', write: { state, ttlMs: event.leaseMs + keepMs } };
}

export function union(stored: readonly Point[], held: readonly Point[]): readonly Point[] {
  return held.length === 0 ? stored : [...new Map([...held, ...stored])];
}
