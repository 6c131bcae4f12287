// Imported, not global, so that a test's fake timers don't stall a real store.
import { performance } from 'node:perf_hooks';
import { clearTimeout, setImmediate, setTimeout } from 'node:timers';
import { hasCode } from '../errors.js';
import type { Maybe } from '../maybe.js';
import type { Batching, Operation, Outcome } from '../store/contract.js';
import { type Listed, Roster } from './roster.js';

export type Answers = readonly (Outcome | Error)[];

/** Called when a write that was reported as failed may have happened, and again if it turns out that it did. */
export type OnDoubt = () => void;

export interface Carrier {
  readonly timeoutMs: number;
  readonly batching: Batching;
  apply(operations: readonly Operation[]): Maybe<Answers>;
  failure(cause: unknown): Error;
}

interface Waiting {
  readonly operation: Operation;
  readonly deadline: number;
  readonly resolve: (outcome: Outcome) => void;
  readonly reject: (error: Error) => void;
  readonly onDoubt: OnDoubt | undefined;
  timedOut: boolean;
}

interface Flight extends Listed {
  readonly batch: readonly Waiting[];
  readonly deadline: number;
}

const MAX_BATCH_CHARACTERS = 1 << 20;

/**
 * Group commit and the store timeout. The operations of one event-loop turn leave together, with no timer delay.
 * One that times out in the queue is never sent, and a silent store gets one at a time, so nothing piles up.
 */
export class Lane {
  readonly #carrier: Carrier;
  readonly #queue: Waiting[] = [];
  readonly #flights = new Roster<Flight>();
  #silent = false;
  #flushScheduled = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(carrier: Carrier) {
    this.#carrier = carrier;
  }

  /** `underWay` is the store's answer to come, for an operation that has been sent already. */
  send(operation: Operation, onDoubt: OnDoubt | undefined, underWay?: Promise<Answers>): Promise<Outcome> {
    return new Promise((resolve, reject) => {
      const { timeoutMs, batching } = this.#carrier;
      const waiting = { operation, deadline: performance.now() + timeoutMs, resolve, reject, onDoubt, timedOut: false };
      if (!this.#timer) this.#watch(timeoutMs);
      else if (this.#queue.length === 0) this.#timer.ref();
      if (underWay) this.#fly([waiting], underWay);
      else if (this.#queue.push(waiting) >= batching.size) this.#flush(batching.size);
      else this.#flushSoon();
    });
  }

  #flushSoon(): void {
    if (this.#flushScheduled) return;
    this.#flushScheduled = true;
    setImmediate(() => {
      this.#flushScheduled = false;
      this.#flush(1);
    });
  }

  #flush(leastSize: number): void {
    const { size, parallel } = this.#silent ? { size: 1, parallel: 1 } : this.#carrier.batching;
    while (this.#queue.length >= leastSize && this.#flights.size < parallel) {
      const operations: Operation[] = [];
      let characters = 0;
      for (const { operation } of this.#queue) {
        if (operation.kind === 'swap') characters += operation.next?.data.length ?? 0;
        if (operations.push(operation) === size || characters > MAX_BATCH_CHARACTERS) break;
      }
      this.#fly(this.#queue.splice(0, operations.length), this.#carrier.apply(operations));
    }
    if (leastSize > 1 && this.#queue.length > 0) this.#flushSoon();
  }

  #fly(batch: readonly Waiting[], answers: Maybe<Answers>): void {
    const flight = { batch, deadline: performance.now() + this.#carrier.timeoutMs, slot: -1 };
    this.#flights.add(flight);
    Promise.resolve(answers).then((settled) => this.#land(flight, settled));
  }

  #land(flight: Flight, answers: Answers): void {
    this.#flights.delete(flight);
    this.#silent = false;
    flight.batch.forEach((waiting, index) => {
      const answer = answers[index];
      if (waiting.timedOut) {
        if (answer === 'swapped' || answer instanceof Error) waiting.onDoubt?.();
      } else if (answer instanceof Error) {
        waiting.reject(this.#carrier.failure(answer));
        // A store that is set up wrongly has refused before writing, and would refuse the undoing too.
        if (!hasCode(answer, 'invalid-setup')) waiting.onDoubt?.();
      } else {
        waiting.resolve(answer);
      }
    });
    if (this.#queue.length > 0) this.#flushSoon();
    else if (this.#flights.size === 0) this.#timer?.unref();
  }

  #watch(delayMs: number): void {
    clearTimeout(this.#timer);
    // After a stall of this process, replies that have already arrived are read first.
    this.#timer = setTimeout(() => setImmediate(() => this.#expire()), delayMs);
  }

  #expire(): void {
    const now = performance.now();
    const cause = new Error(`no answer within ${this.#carrier.timeoutMs} ms`);
    const timeOut = (waiting: Waiting): void => {
      waiting.timedOut = true;
      waiting.reject(this.#carrier.failure(cause));
    };
    const firstLive = this.#queue.findIndex(({ deadline }) => deadline > now);
    this.#queue.splice(0, firstLive < 0 ? this.#queue.length : firstLive).forEach(timeOut);

    const doubted: Waiting[] = [];
    let fellSilent = false;
    for (const flight of this.#flights) {
      doubted.push(...flight.batch.filter(({ timedOut, deadline }) => !timedOut && deadline <= now));
      if (flight.deadline > now) continue;
      this.#flights.delete(flight);
      fellSilent = true;
    }
    doubted.forEach(timeOut);
    if (fellSilent) {
      this.#silent = true;
      this.#carrier.batching.onSilence?.();
    }

    let next = this.#queue[0]?.deadline ?? Number.POSITIVE_INFINITY;
    for (const { batch, deadline } of this.#flights) {
      next = Math.min(next, batch.find(({ timedOut }) => !timedOut)?.deadline ?? deadline);
    }
    if (Number.isFinite(next)) this.#watch(Math.ceil(next - now));
    else this.#timer = undefined;
    for (const waiting of doubted) waiting.onDoubt?.();
    this.#flush(1);
  }
}
