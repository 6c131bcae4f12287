import { setImmediate as turn } from 'node:timers/promises';
import { memoryStore } from '@onceward/store-memory';
import { expect, it, vi } from 'vitest';
import { ALL, instanceOn, newCall, onStores } from './support/backends.js';
import { answerOf, beginRun, failing, refusal, watched } from './support/work.js';

onStores(ALL, (backend) => {
  it("refuses new work, waits for running work and its result, and leaves the user's connection open", async () => {
    const [idempotency, call, closed] = [backend.instance(), newCall(), vi.fn()];
    const running = await beginRun(idempotency, call);
    const waiter = answerOf(idempotency.run({ ...call, waitMs: 600_000 }, failing));
    const closing = idempotency.close().then(closed);
    await expect(idempotency.run(newCall(), failing)).rejects.toMatchObject(refusal('store-unavailable', /closed/));
    expect([await answerOf(idempotency.tokens.issue({ scope: 1 })), await waiter]).toEqual([
      'store-unavailable',
      'store-unavailable',
    ]);
    expect(closed).not.toHaveBeenCalled();
    running.finish('result');
    await closing;
    expect(await backend.instance().run(call, failing)).toBe('result');
    await idempotency.close();
  });

  it.each([
    ['alone', () => ({})],
    ['with waitMs', () => ({ waitMs: 1000 })],
    ['with a cache', () => ({ cache: memoryStore() })],
    ['with a fallback', () => ({ fallback: memoryStore() })],
  ])('%s, lets no work run after it has resolved', async (_, options) => {
    const [idempotency, order] = [backend.instance(options()), []];
    const call = answerOf(idempotency.run(newCall(), () => turn().then(() => order.push('work'))));
    await idempotency.close();
    order.push('closed');
    await call;
    expect(order.at(-1)).toBe('closed');
  });

  it('says how many requests were unfinished when its time ran out', async () => {
    const store = watched(backend.store);
    const idempotency = instanceOn(store);
    const [unrecorded, running] = [await beginRun(idempotency, newCall()), await beginRun(idempotency, newCall())];
    store.down = true;
    await unrecorded.finish('result');
    await expect(idempotency.close({ timeoutMs: 10 })).rejects.toMatchObject(refusal('store-unavailable', /2 request/));
    await running.fail();
  });
});
