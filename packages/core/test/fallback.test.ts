import { memoryStore } from '@onceward/store-memory';
import { afterEach, expect, it } from 'vitest';
import { NETWORKED, newCall, onStores } from './support/backends.js';
import { answerOf, beginRun, countedWork, failing, retried } from './support/work.js';

function declare(backend) {
  const withFallback = () => backend.instance({ fallback: memoryStore(), storeTimeoutMs: 500 });
  async function restart() {
    await backend.server.start();
    await retried(() => backend.instance().run(newCall(), () => 1));
  }
  afterEach(restart);

  it('runs duplicates once while the store is down, and not again when it is back', async () => {
    const [idempotency, call, work] = [withFallback(), newCall(), countedWork()];
    await backend.server.kill();
    const answers = await Promise.all(Array.from({ length: 20 }, () => retried(() => idempotency.run(call, work))));
    expect(await answerOf(idempotency.run({ ...call, payload: 2 }, work))).toBe('mismatch');
    await restart();
    expect(new Set([...answers, await idempotency.run(call, work)])).toEqual(new Set(['run 1']));
    expect(await idempotency.inspect(call)).toMatchObject({ result: 'run 1' });
    expect([await idempotency.forget(call), await retried(() => idempotency.run(call, work))]).toEqual([true, 'run 2']);
  });

  it('remembers work that was done or running when the store went down', async () => {
    const [idempotency, done, slow] = [withFallback(), newCall(), newCall()];
    await idempotency.run(done, () => 'done');
    const running = await beginRun(idempotency, slow);
    await backend.server.kill();
    const answers = await Promise.all([done, slow].map((call) => answerOf(idempotency.run(call, failing))));
    await restart();
    expect([...answers, await running.finish('slow')]).toEqual(['done', 'in-progress', 'slow']);
  });

  it('remembers work that is still running when the store comes back', async () => {
    const [idempotency, call] = [withFallback(), newCall()];
    await backend.server.kill();
    const running = await beginRun(idempotency, call);
    await restart();
    expect(await answerOf(idempotency.run(call, failing))).toBe('in-progress');
    expect([await running.finish('first'), await idempotency.run(call, failing)]).toEqual(['first', 'first']);
  });

  it('repeats no recovery point as the store goes down and comes back', async () => {
    const [idempotency, call, work] = [withFallback(), newCall(), countedWork()];
    const steps = (names, last) => async (attempt) => {
      const values = [];
      for (const name of names) values.push(await attempt.step(name, work));
      return last(values);
    };
    expect(await answerOf(idempotency.run(call, steps(['a'], failing)))).toBe('failed');
    await backend.server.kill();
    expect(await answerOf(idempotency.run(call, steps(['a', 'b'], failing)))).toBe('failed');
    await restart();
    expect(await retried(() => idempotency.run(call, steps(['a', 'b', 'c'], String)))).toBe('run 1,run 2,run 3');
  });

  it('brings back no recovery point that another process has forgotten', async () => {
    const [idempotency, call, work] = [withFallback(), newCall(), countedWork()];
    expect(await answerOf(idempotency.run(call, ({ step }) => step('a', work).then(failing)))).toBe('failed');
    await backend.instance().forget(call);
    expect(await idempotency.run(call, ({ step }) => step('a', work))).toBe('run 2');
  });

  it("runs nothing that has afterCrash: 'hold' while the store is down", async () => {
    await backend.server.kill();
    expect(await answerOf(withFallback().run(newCall({ afterCrash: 'hold' }), failing))).toBe('store-unavailable');
  });

  it('issues no token that only the fallback would know', async () => {
    await backend.server.kill();
    expect(await answerOf(withFallback().tokens.issue({ scope: 1 }))).toBe('store-unavailable');
  });

  it('leaves the store to decide while it is up', async () => {
    const [call, work] = [newCall(), countedWork()];
    const instance = () => backend.instance({ fallback: memoryStore({ maxBytes: 1 }) });
    expect([await instance().run(call, work), await instance().run(call, work)]).toEqual(['run 1', 'run 1']);
  });
}

onStores(NETWORKED, declare, { durable: true });
