import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '@onceward/services';
import { describe, expect, it, vi } from 'vitest';
import { ALL, instanceOn, locate, newCall, onStores } from './support/backends.js';
import {
  answerOf,
  beginRun,
  countedWork,
  deferred,
  failing,
  recordOf,
  refusal,
  retried,
  watched,
} from './support/work.js';

onStores(ALL, (backend) => {
  describe('run', () => {
    it('costs two round trips the first time, and one for a replay', async () => {
      const [store, call, work] = [watched(backend.store), newCall(), countedWork()];
      expect([await instanceOn(store).run(call, work), store.batches.length]).toEqual(['run 1', 2]);
      expect([await instanceOn(store).run(call, work), store.batches.length]).toEqual(['run 1', 3]);
    });

    it('keeps namespaces, scopes, names and keys apart, however their text is split', async () => {
      const { key } = newCall();
      const work = countedWork();
      const identities = [
        ['ab', { scope: 'c', name: 'd', key }],
        ['a', { scope: 'bc', name: 'd', key }],
        ['a', { scope: 'b', name: 'cd', key }],
        ['a', { scope: 'b', name: 'c', key: `d${key}` }],
        ['a', { name: 'bc', key: `d${key}` }],
        ...['\ud800', '\ud801', '\ufffd', '\0', ' ', 'é', 'e\u0301'].map((end) => ['a', { name: 'b', key: key + end }]),
      ];
      for (let round = 0; round < 2; round++) {
        for (const [index, [namespace, call]] of identities.entries()) {
          expect(await backend.instance({ namespace }).run(call, work)).toBe(`run ${index + 1}`);
        }
      }
    });

    it('takes a key or scope as a number, a bigint or its text', async () => {
      const [name, work] = [newCall().key, countedWork()];
      for (const id of [0, 0n, '0'])
        expect(await backend.instance().run({ name, key: id, scope: id }, work)).toBe('run 1');
    });

    it('refuses another payload while running and when done, and keeps the first result', async () => {
      const [idempotency, call] = [backend.instance(), newCall({ payload: 9007199254740992n })];
      const other = () => answerOf(idempotency.run({ ...call, payload: 9007199254740993n }, failing));
      const first = await beginRun(idempotency, call);
      expect([await other(), await answerOf(idempotency.run(call, failing))]).toEqual(['mismatch', 'in-progress']);
      await first.finish('first');
      expect([await other(), await idempotency.run(call, failing)]).toEqual(['mismatch', 'first']);
    });

    it('passes on what the work throws, and lets a retry run at once as attempt 1', async () => {
      const [call, error] = [newCall(), new Error('declined')];
      await expect(backend.instance().run(call, () => Promise.reject(error))).rejects.toBe(error);
      expect(await backend.instance().run(call, ({ key, number }) => [key, number])).toEqual([call.key, 1]);
    });

    it('runs again once the result has expired', async () => {
      const [idempotency, call, work] = [backend.instance(), newCall({ ttlMs: 20 }), countedWork()];
      await idempotency.run(call, work);
      await until(async () => !(await idempotency.inspect(locate(call))));
      expect(await idempotency.run({ ...call, payload: 'new' }, work)).toBe('run 2');
    });

    it('runs work that lasts for several leases once, under constant retries', async () => {
      const call = newCall({ leaseMs: 800 });
      const work = vi.fn(({ signal }) => sleep(2000).then(() => signal.aborted));
      const first = backend.instance().run(call, work);
      await until(() => work.mock.calls.length);
      const other = backend.instance();
      expect(await Promise.all([first, retried(() => other.run(call, work))])).toEqual([false, false]);
      expect(work).toHaveBeenCalledOnce();
    });

    it.each([
      ['a function', { callback() {} }],
      ['an instance of a class', new (class Order {})()],
      ['more bytes than maxResultBytes', 'é'.repeat(600)],
      [
        'a getter that throws',
        {
          get total() {
            return failing();
          },
        },
      ],
    ])('gives the first caller a result with %s, and never runs again', async (_, result) => {
      const [idempotency, call] = [backend.instance({ maxResultBytes: 1024 }), newCall()];
      expect((await idempotency.run(call, () => result)) === result).toBe(true);
      await expect(idempotency.run(call, failing)).rejects.toMatchObject({ code: 'result-not-kept', status: 410 });
    });

    it('never takes a damaged record for an absent one, and can forget it', async () => {
      const [idempotency, call, work] = [backend.instance(), newCall(), countedWork()];
      const record = await recordOf(backend.store, call, work);
      const { data } = await record.read();
      for (const damaged of ['', data.slice(0, -1), `${data}x`, `2${data.slice(1)}`, 'null']) {
        await record.write(damaged);
        await expect(idempotency.run(call, work)).rejects.toMatchObject(refusal('record-unreadable'));
        expect((await record.read()).data).toBe(damaged);
      }
      expect(await idempotency.forget(call)).toBe(true);
      expect(await idempotency.run(call, work)).toBe('run 2');
    });
  });

  describe('recovery points', () => {
    it('give a retry the recorded values, and are bound to the payload', async () => {
      const [call, charge] = [newCall({ payload: 1 }), vi.fn(() => ({ at: new Date(5), amount: 7n }))];
      const work = (last) => async (attempt) => [
        await attempt.step('charge', charge),
        await attempt.step('mail', last),
      ];
      expect(await answerOf(backend.instance().run(call, work(failing)))).toBe('failed');
      expect(await answerOf(backend.instance().run({ ...call, payload: 2 }, failing))).toBe('mismatch');
      const retry = work(() => 'sent');
      expect(await backend.instance().run(call, retry)).toEqual([{ at: new Date(5), amount: 7n }, 'sent']);
      expect(charge).toHaveBeenCalledOnce();
    });

    it('are all kept when they are recorded at once', async () => {
      const [call, names, work] = [newCall(), ['a', 'b', 'c', '\ud800', '__proto__'], countedWork()];
      const steps = (attempt) => Promise.all(names.map((name) => attempt.step(name, work)));
      await answerOf(backend.instance().run(call, (attempt) => steps(attempt).then(failing)));
      expect(await backend.instance().run(call, steps)).toEqual(names.map((_, index) => `run ${index + 1}`));
    });

    it('hold the key of failed work while one still runs, and are then kept', async () => {
      const [call, mail] = [newCall(), deferred()];
      const send = vi.fn((step) => mail.promise.then((sent) => step('log', () => sent)));
      const work =
        (other) =>
        ({ step }) =>
          Promise.all([step('mail', () => send(step)), step('other', other)]);
      const run = (other) => backend.instance().run(call, work(other));
      expect([await answerOf(run(failing)), await answerOf(run(String))]).toEqual(['failed', 'in-progress']);
      mail.resolve('sent');
      expect([await retried(() => run(String)), send.mock.calls.length]).toEqual([['sent', ''], 1]);
    });

    it('never repeat a step whose value could not be kept', async () => {
      const [call, step] = [newCall(), vi.fn(() => Symbol('unkeepable'))];
      const run = () => answerOf(backend.instance().run(call, (attempt) => attempt.step('a', step).then(failing)));
      expect([await run(), await run(), step.mock.calls.length]).toEqual(['failed', 'result-not-kept', 1]);
    });

    it('refuse a repeated or missing name, and use after the result', async () => {
      const { attempt, finish } = await beginRun(backend.instance(), newCall());
      await attempt.step('a', () => 1);
      await expect(attempt.step('a', failing)).rejects.toMatchObject(refusal('invalid-setup', /twice/));
      await expect(attempt.step('', failing)).rejects.toMatchObject(refusal('invalid-setup', /name/));
      await finish();
      await expect(attempt.step('b', failing)).rejects.toMatchObject(refusal('invalid-setup', /after the result/));
    });

    it('come with a downstream key that is the same on every attempt, and differs by label and key', async () => {
      const [call, keys] = [newCall(), []];
      const note = ({ downstreamKey }) => failing(keys.push(downstreamKey('pay'), downstreamKey('refund')));
      for (const next of [call, call, newCall()]) await answerOf(backend.instance().run(next, note));
      expect(keys.slice(2, 4)).toEqual(keys.slice(0, 2));
      expect(new Set(keys).size).toBe(4);
    });
  });

  describe('inspect and forget', () => {
    it('show a record at each stage, and remove it with its recovery points', async () => {
      const [idempotency, call, step] = [backend.instance(), newCall({ scope: 7 }), countedWork()];
      expect([await idempotency.inspect(call), await idempotency.forget(call)]).toEqual([undefined, false]);
      const first = await beginRun(idempotency, call);
      await first.attempt.step('a', step);
      expect(await idempotency.inspect(call)).toMatchObject({ state: 'processing', attempt: 1, recoveryPoints: ['a'] });
      await first.fail();
      expect(await idempotency.inspect(call)).toMatchObject({ state: 'released', recoveryPoints: ['a'] });
      expect(await idempotency.forget({ ...call, scope: 8 })).toBe(false);
      expect(await idempotency.forget(call)).toBe(true);
      await idempotency.run(call, (attempt) => attempt.step('a', step));
      expect(await idempotency.inspect(call)).toMatchObject({ state: 'completed', result: 'run 2' });
    });
  });

  describe('an owner that is cut off from the store', () => {
    it('has its signal aborted, and on its return changes nothing and gets the other result', async () => {
      const [store, call] = [watched(backend.store), newCall({ leaseMs: 100 })];
      const first = await beginRun(instanceOn(store), call);
      store.down = true;
      await until(() => first.attempt.signal.aborted);
      const other = backend.instance();
      expect(await retried(() => other.run(call, ({ number }) => `attempt ${number}`))).toBe('attempt 2');
      store.down = false;
      expect(await first.finish('late')).toBe('attempt 2');
      expect(await other.run(call, failing)).toBe('attempt 2');
    });

    it("still stores its result under afterCrash: 'hold', which lets nobody else run", async () => {
      const [store, call] = [watched(backend.store), newCall({ leaseMs: 100, afterCrash: 'hold' })];
      const first = await beginRun(instanceOn(store), call);
      store.down = true;
      expect(await retried(() => backend.instance().run(call, failing))).toBe('outcome-unknown');
      store.down = false;
      expect([await first.finish('late'), await backend.instance().run(call, failing)]).toEqual(['late', 'late']);
    });
  });

  describe('waitMs', () => {
    it('gives 1,000 waiters each a copy of the answer, for the store traffic of one', async () => {
      const [store, call] = [watched(backend.store), newCall({ waitMs: 30_000 })];
      const first = await beginRun(backend.instance(), call);
      const idempotency = instanceOn(store);
      const waiters = Array.from({ length: 1000 }, () => idempotency.run(call, failing));
      await until(() => store.batches.length >= 3);
      await first.finish({ id: 1 });
      const answers = await Promise.all(waiters);
      expect(answers).toEqual(waiters.map(() => ({ id: 1 })));
      expect(new Set(answers).size).toBe(1000);
      expect(store.batches.flat().length).toBeLessThan(50);
    });

    it('lets exactly one waiter run when the first attempt fails', async () => {
      const [call, work] = [newCall({ waitMs: 30_000 }), countedWork()];
      const instances = [backend.instance(), backend.instance(), backend.instance()];
      const first = await beginRun(instances[0], call);
      const waiters = Array.from({ length: 90 }, (_, index) => instances[index % 3].run(call, work));
      expect(await first.fail()).toBe('failed');
      expect(new Set(await Promise.all(waiters))).toEqual(new Set(['run 1']));
    });

    it('ends each wait at its own time, and lets another payload wait for nothing', async () => {
      const [idempotency, call] = [backend.instance({ waitMs: 600_000 }), newCall()];
      const first = await beginRun(idempotency, call);
      const patient = idempotency.run(call, failing);
      expect(await answerOf(idempotency.run({ ...call, waitMs: 20 }, failing))).toBe('in-progress');
      expect(await answerOf(idempotency.run({ ...call, payload: 2 }, failing))).toBe('mismatch');
      await first.finish('first');
      expect(await patient).toBe('first');
    });
  });
});
