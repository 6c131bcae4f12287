import type { Maybe } from '../maybe.js';

const BATCH_ROWS = 1000;
const BUSY_INTERVAL_MS = 1000;
const IDLE_INTERVAL_MS = 60_000;

/** Removes a SQL store's expired rows in bounded batches. Its timers keep no process alive. */
export class Sweeper {
  readonly #removeExpired: (limit: number) => Maybe<number>;
  #timer: NodeJS.Timeout | undefined;
  #due: 'never' | 'later' | 'soon' = 'never';
  #operations = 0;

  /** `removeExpired` deletes at most `limit` rows and says how many it did. */
  constructor(removeExpired: (limit: number) => Maybe<number>) {
    this.#removeExpired = removeExpired;
  }

  /** Call with each batch: a store in use is swept every second, an idle one every minute. */
  noteUse(operations: number): void {
    this.#operations += operations;
    if (this.#due !== 'soon') this.#schedule('soon', BUSY_INTERVAL_MS);
  }

  stop(): void {
    clearTimeout(this.#timer);
    this.#due = 'never';
  }

  #schedule(due: 'later' | 'soon', delayMs: number): void {
    clearTimeout(this.#timer);
    this.#due = due;
    this.#timer = setTimeout(() => this.#sweep(), delayMs).unref();
  }

  async #sweep(): Promise<void> {
    // Sweeping at least as many rows as were written meanwhile keeps up with any write rate.
    const limit = Math.min(Math.max(BATCH_ROWS, this.#operations), 10 * BATCH_ROWS);
    this.#operations = 0;
    this.#due = 'soon';
    try {
      const removed = await this.#removeExpired(limit);
      if (this.#due !== 'soon') return;
      if (removed === limit) this.#schedule('soon', 0);
      else if (this.#operations > 0) this.#schedule('soon', BUSY_INTERVAL_MS);
      else this.#schedule('later', IDLE_INTERVAL_MS);
    } catch {
      // Expired rows are already invisible, and requests report the failure. The next use starts sweeping again.
      this.stop();
    }
  }
}
