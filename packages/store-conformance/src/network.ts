import { setImmediate as turn } from 'node:timers/promises';
import type { Operation, Outcome, Store } from '@onceward/core/store';
import fc from 'fast-check';

export interface Weather {
  /** Which requests are sent twice, as a driver does when a reply is lost. */
  readonly resends: readonly boolean[];
  /** Whether requests meet inside the store. If not, the scheduler alone decides their order. */
  readonly overlap: boolean;
}

export const weather: fc.Arbitrary<Weather> = fc.record({
  resends: fc.array(fc.boolean(), { maxLength: 20, size: 'max' }),
  overlap: fc.boolean(),
});

/** Stands between instances and their store, and lets fast-check order every request and every reply. */
export class Network {
  readonly #scheduler: fc.Scheduler;
  readonly #weather: Weather;
  readonly #underWay: unknown[] = [];
  #requests = 0;

  constructor(scheduler: fc.Scheduler, given: Weather) {
    this.#scheduler = scheduler;
    this.#weather = given;
  }

  /** Waits for its turn. */
  pause(label: string): Promise<void> {
    return this.#scheduler.schedule(Promise.resolve(), label);
  }

  to(store: Store): Store {
    const { resends } = this.#weather;
    const deliver = async (operations: readonly Operation[], ms: number): Promise<readonly (Outcome | Error)[]> => {
      await this.pause(`request: ${operations[0]?.kind}`);
      const answers = store.apply(operations, ms);
      this.#underWay.push(answers);
      return answers;
    };
    return {
      transactions: store.transactions,
      apply: async (operations, timeoutMs) => {
        if (resends[this.#requests++]) await deliver(operations, timeoutMs);
        const answers = await deliver(operations, timeoutMs);
        await this.pause('reply');
        return answers;
      },
    };
  }

  settle<T>(calls: Promise<T>[]): Promise<T[]> {
    return this.#scheduler.waitFor(Promise.all(calls), async (release) => {
      await release();
      if (this.#weather.overlap) return;
      await turn();
      await Promise.allSettled(this.#underWay.splice(0));
      await turn();
    });
  }
}
