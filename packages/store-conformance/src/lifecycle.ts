import type { CallOptions } from '@onceward/core';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { LEASE_HOURS, Model, type Owner, TTL_HOURS } from './model.js';
import { newCall, type Running, start } from './running.js';
import { answerOf, HOUR_MS, instanceOn, PATIENCE_MS, PROCESSES, SEED, type Subject } from './subject.js';

type Command =
  | { readonly type: 'claim'; readonly process: number; readonly payload: string }
  | { readonly type: 'renew' | 'complete' | 'release'; readonly owner: number }
  | { readonly type: 'wait'; readonly hours: number };

const command: fc.Arbitrary<Command> = fc.oneof(
  fc.record({
    type: fc.constant('claim'),
    process: fc.nat(PROCESSES - 1),
    payload: fc.constantFrom('usual', 'usual', 'usual', 'other'),
  }),
  fc.record({ type: fc.constantFrom('renew', 'complete', 'release'), owner: fc.nat(3) }),
  fc.record({ type: fc.constant('wait'), hours: fc.constantFrom(1, 1, LEASE_HOURS, TTL_HOURS) }),
);

/** Plays commands on one key, in the model and on the store, and demands the same of both after each. */
async function play(subject: Subject, commands: readonly Command[]): Promise<void> {
  const [base, id] = await newCall();
  const call: CallOptions = { ...base, leaseMs: LEASE_HOURS * HOUR_MS, ttlMs: TTL_HOURS * HOUR_MS };
  const model = new Model();
  const owners: [Owner, Running][] = [];

  async function claim(process: number, payload: string): Promise<void> {
    const expected = model.claim(payload);
    const { running, answer } = await start(instanceOn(subject.store(process)), { ...call, payload });
    expect(running?.attempt.number ?? answer).toBe(typeof expected === 'string' ? expected : expected.number);
    if (running) owners.push([expected as Owner, running]);
  }

  async function act(type: 'renew' | 'complete' | 'release', index: number, text: string): Promise<void> {
    const [owner, running] = owners[index] as [Owner, Running];
    if (type === 'renew') {
      // A recovery point renews the lease, and needs no timer.
      const held = model.renew(owner, text);
      expect(await answerOf(running.attempt.step(text, () => 'held'))).toBe(held ? 'held' : 'in-progress');
      expect(running.attempt.signal.aborted).toBe(!held);
      if (held) return;
    }
    owners.splice(index, 1);
    if (type === 'complete') expect(await running.complete(text)).toBe(model.complete(owner, text));
    else expect(await running.fail()).toBe(model.release(owner));
  }

  for (const [turn, next] of commands.entries()) {
    if (next.type === 'claim') await claim(next.process, next.payload);
    else if (next.type === 'wait') await subject.age(id, next.hours * HOUR_MS).then(() => model.wait(next.hours));
    else if (owners.length > 0) await act(next.type, next.owner % owners.length, `turn ${turn}`);
    const found = await instanceOn(subject.store(turn)).inspect({ id });
    expect(found && { ...found, expiresInMs: undefined }).toEqual(model.inspection);
  }
  await Promise.all(owners.map(([, running]) => running.fail()));
}

export function testLifecycle(subject: Subject): void {
  describe('the life of a key', () => {
    it('follows the model through claim, renew, lapse, complete, release and expiry', async () => {
      const commands = fc.array(command, { minLength: 1, maxLength: 40, size: 'max' });
      await fc.assert(
        fc.asyncProperty(commands, (given) => play(subject, given)),
        { seed: SEED, numRuns: 40 },
      );
    });

    it('has its lease renewed for as long as the work runs', async () => {
      const [call, id] = await newCall();
      const { running } = await start(instanceOn(subject.store()), { ...call, leaseMs: 40 });
      const versions = new Set<string | undefined>();
      const countVersions = async (): Promise<number> => versions.add((await subject.read(id))?.version).size;
      await expect.poll(countVersions, { interval: 5, timeout: PATIENCE_MS }).toBeGreaterThan(5);
      expect(await running?.complete('result')).toBe('result');
      expect(await instanceOn(subject.store(1)).run(call, () => 'again')).toBe('result');
    });
  });
}
