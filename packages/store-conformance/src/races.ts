import type { Attempt, Idempotency } from '@onceward/core';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { Network, type Weather, weather } from './network.js';
import { FAILED, newCall, start } from './running.js';
import { answerOf, HOUR_MS, instanceOn, PROCESSES, SEED, type Subject } from './subject.js';

const RUNS = { seed: SEED, numRuns: 30 };
const order = fc.scheduler();
/** For each caller, its process. */
const callers = fc.array(fc.nat(PROCESSES - 1), { minLength: 1, maxLength: 12 });
const past = fc.constantFrom('none', 'expired', 'lapsed', 'released');

export function testRaces(subject: Subject): void {
  function connect(scheduler: fc.Scheduler, given: Weather): [Network, (process: number) => Idempotency] {
    const network = new Network(scheduler, given);
    const instances = Array.from({ length: PROCESSES }, (_, process) => instanceOn(network.to(subject.store(process))));
    return [network, (process) => instances[process] as Idempotency];
  }

  describe('in any interleaving, with swaps resent', () => {
    it('N duplicates make exactly one execution', async () => {
      const property = fc.asyncProperty(order, weather, callers, past, async (s, given, processes, before) => {
        const [call, id] = await newCall();
        const direct = instanceOn(subject.store());
        const earlier = before === 'none' ? undefined : (await start(direct, call)).running;
        if (before === 'released') await earlier?.attempt.step('point', () => 1).then(earlier.fail);
        if (before === 'expired') await earlier?.complete('old');
        if (before === 'expired' || before === 'lapsed') await subject.age(id, (before === 'lapsed' ? 1 : 3) * HOUR_MS);

        const [network, instance] = connect(s, given);
        const executions: number[] = [];
        const work = async ({ number }: Attempt): Promise<string> => {
          executions.push(number);
          await network.pause('work');
          return 'result';
        };
        const answers = await network.settle(processes.map((process) => answerOf(instance(process).run(call, work))));
        expect(executions).toEqual([before === 'lapsed' ? 2 : 1]);
        expect(new Set([...answers, 'in-progress'])).toEqual(new Set(['result', 'in-progress']));
        if (before === 'lapsed') expect(await earlier?.complete('stale')).toBe('result');
        expect(await direct.run(call, () => 'again')).toBe('result');
      });
      await fc.assert(property, RUNS);
    });

    it('failed work is retried, never two at a time, until one succeeds', async () => {
      const property = fc.asyncProperty(order, weather, callers, fc.nat(2), async (s, given, processes, failures) => {
        const [call] = await newCall();
        const [network, instance] = connect(s, given);
        const seen = { runs: 0, running: 0, mostAtOnce: 0 };
        const work = async (): Promise<string> => {
          const run = ++seen.runs;
          seen.mostAtOnce = Math.max(seen.mostAtOnce, ++seen.running);
          await network.pause('work');
          seen.running--;
          if (run <= failures) throw new Error(FAILED);
          return `run ${run}`;
        };
        const retryFailures = async (process: number): Promise<unknown> => {
          const answer = await answerOf(instance(process).run(call, work));
          return answer === FAILED ? retryFailures(process) : answer;
        };
        const answers = await network.settle(processes.map(retryFailures));
        expect(seen).toEqual({ runs: failures + 1, running: 0, mostAtOnce: 1 });
        expect(new Set([...answers, 'in-progress'])).toEqual(new Set([`run ${failures + 1}`, 'in-progress']));
      });
      await fc.assert(property, { ...RUNS, numRuns: 15 });
    });

    it('a key has one answer when its lapsed owner completes while others take over', async () => {
      const property = fc.asyncProperty(order, weather, callers, async (s, given, processes) => {
        const [call, id] = await newCall();
        const [network, instance] = connect(s, given);
        const [owner] = await network.settle([start(instance(0), call)]);
        await subject.age(id, HOUR_MS);
        let takeovers = 0;
        const takeOver = (): string => `takeover ${++takeovers}`;
        const answers = await network.settle([
          owner?.running?.complete('owner') as Promise<unknown>,
          ...processes.slice(0, 3).map((process) => answerOf(instance(process).run(call, takeOver))),
        ]);
        const result = takeovers === 0 ? 'owner' : 'takeover 1';
        expect(takeovers).toBeLessThanOrEqual(1);
        expect(new Set([...answers, 'in-progress'])).toEqual(new Set([result, 'in-progress']));
        expect(await instanceOn(subject.store()).run(call, takeOver)).toBe(result);
      });
      await fc.assert(property, RUNS);
    });

    it('of N consumers of a token exactly one wins', async () => {
      const property = fc.asyncProperty(order, weather, callers, async (s, given, processes) => {
        const [network, instance] = connect(s, given);
        const scope = { scope: 'conformance' };
        const [token = ''] = await network.settle([instance(0).tokens.issue(scope)]);
        const wins = await network.settle(processes.map((process) => instance(process).tokens.consume(token, scope)));
        expect(wins.filter(Boolean)).toHaveLength(1);
        expect(await instanceOn(subject.store()).tokens.check(token, scope)).toBe(false);
      });
      await fc.assert(property, { ...RUNS, numRuns: 20 });
    });
  });

  describe("through the store's own batching", () => {
    it('50 duplicates of each of 10 keys run once each, and each gets its own answer', async () => {
      const calls = await Promise.all(Array.from({ length: 10 }, newCall));
      const instances = Array.from({ length: PROCESSES }, (_, process) => instanceOn(subject.store(process)));
      const executed: string[] = [];
      const work = ({ key }: Attempt): string => executed[executed.push(key) - 1] as string;
      const duplicates = Array.from({ length: 50 }, (_, copy) => instances[copy % PROCESSES] as Idempotency);
      await Promise.all(
        duplicates.flatMap((instance) =>
          calls.map(async ([call]) =>
            expect([call.key, 'in-progress']).toContain(await answerOf(instance.run(call, work))),
          ),
        ),
      );
      expect(executed.sort()).toEqual(calls.map(([{ key }]) => key).sort());
    });
  });
}
