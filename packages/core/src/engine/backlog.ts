import { setTimeout as sleep } from 'node:timers/promises';
import { hasCode } from '../errors.js';
import type { Maybe } from '../maybe.js';

const MAX_PAUSE_MS = 500;
/** Undoing a claim that may not exist is a courtesy, and must not grow with the traffic of an outage. */
const MAX_COURTESIES = 2048;

/** Counts what is unfinished, for `close`, and retries the writes that the store could not take. */
export class Backlog {
  #unfinished = 0;
  #courtesies = 0;
  #onEmpty: (() => void)[] = [];
  #abandoned = false;

  enter(): void {
    this.#unfinished++;
  }

  leave(): void {
    if (--this.#unfinished === 0 && this.#onEmpty.length > 0) for (const notify of this.#onEmpty.splice(0)) notify();
  }

  /** Tries `write` until the store takes it or `forMs` has passed. It holds the process open for one lease at most. */
  async persist(write: () => Maybe<unknown>, leaseMs: number, forMs: number): Promise<void> {
    const startedAt = performance.now();
    const maxPauseMs = Math.min(MAX_PAUSE_MS, leaseMs / 8);
    for (let pauseMs = 25; !this.#abandoned; pauseMs = Math.min(2 * pauseMs, maxPauseMs)) {
      try {
        await write();
        return;
      } catch (error) {
        const elapsedMs = performance.now() - startedAt;
        if (elapsedMs > forMs || hasCode(error, 'record-unreadable')) return;
        await sleep(pauseMs, undefined, { ref: elapsedMs < leaseMs && forMs > leaseMs });
      }
    }
  }

  /** Undoes a write whose caller was told that it failed. Neither `close` nor the process waits for the store's return. */
  undo(write: () => Maybe<unknown>, leaseMs: number): void {
    if (this.#courtesies >= MAX_COURTESIES) return;
    this.#courtesies++;
    this.persist(write, leaseMs, leaseMs).then(() => this.#courtesies--);
  }

  /** Resolves with the number of requests and writes still unfinished: 0, unless the time ran out. */
  async drain(timeoutMs: number): Promise<number> {
    if (this.#unfinished > 0) {
      await new Promise<void>((resolve) => {
        const timer = setTimeout(resolve, timeoutMs);
        this.#onEmpty.push(() => {
          clearTimeout(timer);
          resolve();
        });
      });
    }
    this.#abandoned = true;
    return this.#unfinished;
  }
}
