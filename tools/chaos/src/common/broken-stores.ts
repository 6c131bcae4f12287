// Stores that are wrong on purpose, to show that the checks can fail.
import { createHash } from 'node:crypto';
import type { Store } from '@onceward/core';
import type { Apply, Operation, Outcome } from '@onceward/core/store';

type Answer = Outcome | Error;
const HOUR_MS = 3_600_000;

function rewriting(store: Store, change: (operation: Operation) => Operation): Store {
  return { ...store, apply: (operations, timeoutMs) => store.apply(operations.map(change), timeoutMs) };
}

function misreporting(store: Store, change: (answer: Answer) => Answer): Store {
  return { ...store, apply: async (operations, timeoutMs) => (await store.apply(operations, timeoutMs)).map(change) };
}

const isRecord = (answer: Answer): answer is Extract<Answer, { version: string }> =>
  typeof answer === 'object' && !(answer instanceof Error);

const withRemaining = (remainingMs: number) => (store: Store) =>
  misreporting(store, (answer) => (isRecord(answer) ? { ...answer, remainingMs } : answer));

const withTtl = (ttlMs: number) => (store: Store) =>
  rewriting(store, (operation) =>
    operation.kind === 'swap' && operation.next ? { ...operation, next: { ...operation.next, ttlMs } } : operation,
  );

export const BROKEN_STORES = {
  /** Reports a swap that lost as one that won. */
  blind: (store: Store): Store => misreporting(store, (answer) => (isRecord(answer) ? 'swapped' : answer)),
  /** Drops live records. */
  forgetful: withTtl(500),
  /** Keeps records long after their time. */
  hoarding: withTtl(HOUR_MS),
  /** Makes every lease look lapsed. */
  hasty: withRemaining(1),
  /** Lets no lease lapse. */
  timeless: withRemaining(1000 * HOUR_MS),

  /** Files a record under its first content, so that equal requests of two callers meet. */
  crossed(store: Store): Store {
    const aliases = new Map<string, string>();
    return rewriting(store, (operation) => {
      if (operation.kind === 'swap' && operation.next && !aliases.has(operation.id)) {
        aliases.set(operation.id, createHash('sha256').update(operation.next.data).digest('base64url'));
      }
      return { ...operation, id: aliases.get(operation.id) ?? operation.id };
    });
  },

  /** Commits the user's rows without the record. */
  unrecorded(store: Store): Store {
    const { transactions } = store;
    const pretend: Apply = () => 'swapped';
    if (!transactions) throw new Error('The "unrecorded" store needs transactions: use postgres or sqlite.');
    return {
      ...store,
      transactions: {
        ...transactions,
        run: (body, timeoutMs) => transactions.run((tx) => body(tx, pretend), timeoutMs),
      },
    };
  },
};

export type Breakage = keyof typeof BROKEN_STORES;
export const BREAKAGES = Object.keys(BROKEN_STORES) as Breakage[];

export function brokenBy(breakage: Breakage | undefined, store: Store): Store {
  return breakage ? BROKEN_STORES[breakage](store) : store;
}
