import { createIdempotency } from '@onceward/core';
import { memoryStore } from '@onceward/store-memory';
import fc from 'fast-check';
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { newCall } from '../../core/test/support/backends.js';
import { answerOf, beginRun, countedWork, failing, refusal, watched } from '../../core/test/support/work.js';

const DAY_MS = 86_400_000;

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

describe('under fake timers', () => {
  it('replays for 24 hours, and a token lasts for 10 minutes', async () => {
    const [idempotency, call, work] = [createIdempotency({ store: memoryStore() }), newCall(), countedWork()];
    const token = await idempotency.tokens.issue({ scope: 1 });
    const after = (ms, look) => vi.advanceTimersByTimeAsync(ms).then(look);
    const [check, run] = [() => idempotency.tokens.check(token, { scope: 1 }), () => idempotency.run(call, work)];
    expect([await after(599_999, check), await after(1, check)]).toEqual([true, false]);
    expect([await run(), await after(DAY_MS - 1, run), await after(1, run)]).toEqual(['run 1', 'run 1', 'run 2']);
  });

  it('frees the key of failed work after 10 minutes, if a step of it never ends', async () => {
    const [idempotency, call] = [createIdempotency({ store: memoryStore() }), newCall()];
    const work = ({ step }) => Promise.all([step('a', () => new Promise(() => {})), step('b', failing)]);
    expect(await answerOf(idempotency.run(call, work))).toBe('failed');
    const retryAfter = (ms) => vi.advanceTimersByTimeAsync(ms).then(() => answerOf(idempotency.run(call, () => 'ran')));
    expect([await retryAfter(599_999), await retryAfter(1)]).toEqual(['in-progress', 'ran']);
  });

  it('renews each live lease once and no other, in whatever order work ends or loses its lease', async () => {
    const numbers = [0, 1, 2, 3, 4, 5, 6, 7];
    const endings = fc.tuple(fc.shuffledSubarray(numbers), fc.subarray(numbers));
    const renewsTheLive = async ([ending, taken]) => {
      const shared = memoryStore();
      const store = watched(shared);
      const [idempotency, rival] = [createIdempotency({ store }), createIdempotency({ store: shared })];
      const calls = numbers.map(() => newCall());
      const running = [];
      for (const call of calls) running.push(await beginRun(idempotency, call));
      const ids = store.batches.flat().map(({ id }) => id);
      for (const number of taken) await rival.forget({ id: ids[number] }).then(() => rival.run(calls[number], String));
      let live = numbers;
      for (const number of ending) {
        await running[number].finish('done');
        live = live.filter((other) => other !== number);
        store.batches.length = 0;
        await vi.advanceTimersByTimeAsync(7500);
        expect(store.batches.flatMap((batch) => batch.map(({ id }) => ids.indexOf(id))).sort()).toEqual(live);
        live = live.filter((other) => !taken.includes(other));
      }
    };
    await fc.assert(fc.asyncProperty(endings, renewsTheLive), { seed: 7, numRuns: 50 });
  });

  it('renews the leases of slow work with one timer, and leaves none behind', async () => {
    const [idempotency, calls] = [createIdempotency({ store: memoryStore() }), [newCall(), newCall(), newCall()]];
    const running = await Promise.all(calls.map((call) => beginRun(idempotency, call)));
    expect(vi.getTimerCount()).toBe(1);
    await vi.advanceTimersByTimeAsync(600_000);
    for (const call of calls) expect(await answerOf(idempotency.run(call, failing))).toBe('in-progress');
    await Promise.all(running.map(({ finish }) => finish()));
    await vi.runAllTimersAsync();
    expect(vi.getTimerCount()).toBe(0);
  });

  it("blocks a dead owner's key for 30 seconds, and aborts its signal by then", async () => {
    const [store, call] = [memoryStore(), newCall()];
    const cutOff = watched(store);
    const { attempt } = await beginRun(createIdempotency({ store: cutOff }), call);
    cutOff.down = true;
    const retry = () => answerOf(createIdempotency({ store }).run(call, ({ number }) => number));
    await vi.advanceTimersByTimeAsync(29_999);
    expect([await retry(), attempt.signal.aborted]).toEqual(['in-progress', false]);
    await vi.advanceTimersByTimeAsync(1);
    expect([await retry(), attempt.signal.aborted]).toEqual([2, true]);
  });

  it('ends a wait', async () => {
    const [idempotency, call] = [createIdempotency({ store: memoryStore(), waitMs: 5000 }), newCall()];
    await beginRun(idempotency, call);
    const answered = vi.fn();
    answerOf(idempotency.run(call, failing)).then(answered);
    await vi.advanceTimersByTimeAsync(4999);
    expect(answered).not.toHaveBeenCalled();
    await vi.advanceTimersByTimeAsync(1);
    expect(answered).toHaveBeenCalledWith('in-progress');
  });

  it('keeps renewing for an instance that was first used on real timers', async () => {
    vi.useRealTimers();
    const [idempotency, call] = [createIdempotency({ store: memoryStore() }), newCall()];
    await idempotency.run(newCall(), () => 1);
    vi.useFakeTimers();
    await beginRun(idempotency, call);
    await vi.advanceTimersByTimeAsync(100_000);
    expect(await answerOf(idempotency.run(call, failing))).toBe('in-progress');
  });
});

describe('maxBytes', () => {
  it('refuses new keys when full, drops no live record, and has room again as records expire', async () => {
    const idempotency = createIdempotency({ store: memoryStore({ maxBytes: 10_000 }) });
    const [admitted, late] = [newCall(), newCall()];
    const running = await beginRun(idempotency, admitted);
    const calls = Array.from({ length: 100 }, () => newCall());
    const runAll = (work) => Promise.all(calls.map((call) => answerOf(idempotency.run(call, work))));
    const answers = await runAll(() => 'kept');
    expect(new Set(answers)).toEqual(new Set(['kept', 'store-unavailable']));
    await running.finish('x'.repeat(5000));
    expect(await runAll(failing)).toEqual(answers);
    expect(await idempotency.run(admitted, failing)).toHaveLength(5000);
    await expect(idempotency.run(late, failing)).rejects.toMatchObject(refusal('store-unavailable', /full.*maxBytes/));
    vi.advanceTimersByTime(DAY_MS);
    expect(await idempotency.run(late, () => 'room')).toBe('room');
  });

  it('refuses a key only when live records fill it, in whatever order they expire', () => {
    const steps = fc.array(fc.tuple(fc.nat(20), fc.integer({ min: 0, max: 50 }), fc.nat(4)), {
      maxLength: 200,
      size: 'max',
    });
    const property = fc.property(steps, (given) => {
      // Room for eight empty records.
      const [store, expiries] = [memoryStore({ maxBytes: 8 * 320 }), new Map()];
      for (const [key, ttlMs, pauseMs] of given) {
        vi.advanceTimersByTime(pauseMs);
        for (const [other, expiry] of expiries) if (expiry <= Date.now()) expiries.delete(other);
        const [expected, next] = [
          expiries.has(key) ? 'v' : undefined,
          ttlMs ? { version: 'v', data: '', ttlMs } : undefined,
        ];
        const [outcome] = store.apply([{ kind: 'swap', id: String(key), expected, next }]);
        const fits = !next || expiries.has(key) || expiries.size < 8;
        expect(outcome).toEqual(fits ? 'swapped' : expect.any(Error));
        if (fits) expiries.set(key, Date.now() + ttlMs);
      }
    });
    fc.assert(property, { seed: 3 });
  });

  it('must be a size', () => {
    for (const options of [{ maxBytes: 0 }, { maxBytes: '1mb' }, { max: 1 }])
      expect(() => memoryStore(options)).toThrow(/maxBytes/);
  });
});
