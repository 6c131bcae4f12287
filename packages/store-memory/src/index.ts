import { type Operation, type Outcome, optionChecker, rule, type Store, type Write } from '@onceward/core/store';
import { type Expiring, ExpiryQueue } from './expiry-queue.js';

export interface MemoryStoreOptions {
  /** Once its records take this much, the store refuses new keys. Default: 256 MiB. */
  maxBytes?: number | undefined;
}

interface Entry extends Expiring {
  readonly id: string;
  version: string;
  data: string;
}

const checkOptions = optionChecker<MemoryStoreOptions>('memoryStore', { maxBytes: rule.bytes() });

/** `forget` can't reach another process's memory, so cached copies are short-lived. */
const MAX_COPY_MS = 60_000;
/** More than one, so that removal outruns any rate of writing; few, so that no request pays for a backlog. */
const SWEEP_PER_WRITE = 8;

/** An upper estimate: two bytes a character, plus the id and the bookkeeping. */
function sizeOf(data: string): number {
  return 2 * data.length + 320;
}

/** Reading a character makes V8 join a concatenated string, so that a record is one object to the collector, not ten. */
function flattened(data: string): string {
  if (data.length < 4096) data.charCodeAt(0);
  return data;
}

/**
 * Keeps records in this process. It has no timers and reads `Date.now()`, so it follows a test's fake clock.
 *
 * @example
 * const idempotency = createIdempotency({ store: memoryStore() });
 */
export function memoryStore(options: MemoryStoreOptions = {}): Store<never, never> {
  checkOptions(options);
  const maxBytes = options.maxBytes ?? 256 * 1_048_576;
  const entries = new Map<string, Entry>();
  const queue = new ExpiryQueue<Entry>();
  let usedBytes = 0;

  function remove(entry: Entry): void {
    entries.delete(entry.id);
    queue.remove(entry);
    usedBytes -= sizeOf(entry.data);
  }

  function add(id: string, { version, data }: Write, expiresAt: number, now: number): Outcome | Error {
    const size = sizeOf(data);
    for (let swept = 0; swept < SWEEP_PER_WRITE || usedBytes + size > maxBytes; swept++) {
      const { soonest } = queue;
      if (!soonest || soonest.expiresAt > now) break;
      remove(soonest);
    }
    if (usedBytes + size > maxBytes) {
      return new Error(`memoryStore is full (${maxBytes} bytes). Raise maxBytes, lower ttlMs or use another store.`);
    }
    const entry = { id, version, data, expiresAt, position: 0 };
    entries.set(id, entry);
    queue.add(entry);
    usedBytes += size;
    return 'swapped';
  }

  function applyOne(operation: Operation, maxTtlMs: number): Outcome | Error {
    const now = Date.now();
    let entry = entries.get(operation.id);
    if (entry && entry.expiresAt <= now) {
      remove(entry);
      entry = undefined;
    }
    if (operation.kind === 'read' || operation.expected !== entry?.version) {
      return entry && { version: entry.version, data: entry.data, remainingMs: entry.expiresAt - now };
    }
    const { next } = operation;
    if (!next) {
      if (entry) remove(entry);
      return 'swapped';
    }
    const expiresAt = now + Math.min(next.ttlMs, maxTtlMs);
    if (!entry) return add(operation.id, next, expiresAt, now);
    // Never refused: work that was let in must be able to store its result.
    usedBytes += sizeOf(next.data) - sizeOf(entry.data);
    entry.version = next.version;
    entry.data = flattened(next.data);
    entry.expiresAt = expiresAt;
    queue.reorder(entry);
    return 'swapped';
  }

  const withTtlUpTo = (maxTtlMs: number): Store<never, never> => ({
    apply: (operations) => operations.map((operation) => applyOne(operation, maxTtlMs)),
  });
  return { ...withTtlUpTo(Number.POSITIVE_INFINITY), asCache: () => withTtlUpTo(MAX_COPY_MS) };
}
