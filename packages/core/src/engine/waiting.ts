import type { Maybe } from '../maybe.js';
import { type Call, IN_PROGRESS, type Verdict } from './call.js';

const FIRST_PAUSE_MS = 10;
const MAX_PAUSE_MS = 200;

interface Waiter {
  readonly call: Call;
  readonly deadline: number;
  readonly resolve: (verdict: Verdict) => void;
  readonly reject: (error: unknown) => void;
}

interface Room {
  waiters: Waiter[];
  /** Ends the current pause, or spares the next one. */
  wake: () => void;
}

/** Duplicates that wait in one process share a room, and only its first waiter asks the store. */
export class WaitingRooms {
  readonly #rooms = new Map<string, Room>();
  readonly #ask: (call: Call) => Maybe<Verdict>;

  constructor(ask: (call: Call) => Maybe<Verdict>) {
    this.#ask = ask;
  }

  enter(call: Call): Promise<Verdict> {
    return new Promise((resolve, reject) => {
      const waiter = { call, deadline: performance.now() + call.terms.waitMs, resolve, reject };
      const name = call.id + call.fingerprint;
      const room = this.#rooms.get(name);
      if (room) room.waiters.push(waiter);
      else this.#serve(name, { waiters: [waiter], wake: () => {} });
    });
  }

  /** Work in this process has ended, so its duplicates need not wait for their next look. */
  wake(call: Call): void {
    if (this.#rooms.size > 0) this.#rooms.get(call.id + call.fingerprint)?.wake();
  }

  async #serve(name: string, room: Room): Promise<void> {
    this.#rooms.set(name, room);
    try {
      for (let pauseMs = FIRST_PAUSE_MS; room.waiters[0]; pauseMs = Math.min(2 * pauseMs, MAX_PAUSE_MS)) {
        const woken = new Promise<void>((resolve) => {
          room.wake = resolve;
        });
        const verdict = await this.#ask(room.waiters[0].call);
        if (verdict.kind === 'run') {
          room.waiters.shift()?.resolve(verdict);
        } else if (verdict.kind === 'replay' || verdict.code !== 'in-progress') {
          for (const waiter of room.waiters) waiter.resolve(verdict);
          return;
        }
        const now = performance.now();
        dismiss(room, ({ deadline }) => deadline <= now);
        if (room.waiters.length === 0) return;
        const timer = setTimeout(
          room.wake,
          room.waiters.reduce((least, { deadline }) => Math.min(least, deadline - now), pauseMs),
        );
        await woken;
        clearTimeout(timer);
        dismiss(room, ({ call }) => call.caller?.hasHungUp() === true);
      }
    } catch (error) {
      for (const waiter of room.waiters) waiter.reject(error);
    } finally {
      this.#rooms.delete(name);
    }
  }
}

function dismiss(room: Room, leaves: (waiter: Waiter) => boolean): void {
  room.waiters = room.waiters.filter((waiter) => {
    if (!leaves(waiter)) return true;
    waiter.resolve(IN_PROGRESS);
    return false;
  });
}
