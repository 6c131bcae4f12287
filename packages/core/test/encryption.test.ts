import { randomBytes } from 'node:crypto';
import { memoryStore } from '@onceward/store-memory';
import { expect, it } from 'vitest';
import { ALL, instanceOn, newCall, onStores } from './support/backends.js';
import { answerOf, countedWork, failing, recordOf, refusal, watched } from './support/work.js';

const [older, newer] = [randomBytes(32), randomBytes(32)];
const using = (...keys) => ({ encryption: { keys } });

onStores(ALL, (backend) => {
  it('lets no result, recovery point, key or payload reach the store, cache or fallback in the clear', async () => {
    const [store, cache, fallback] = [backend.store, memoryStore(), memoryStore()].map(watched);
    const idempotency = instanceOn(store, { cache, fallback, ...using(newer) });
    const call = { name: 'test', key: `secret ${newCall().key}`, scope: 'secret', payload: 'secret' };
    await idempotency.run(call, (attempt) => attempt.step('a', () => 'secret'));
    expect(await idempotency.run(call, failing)).toBe('secret');
    for (const { batches } of [store, cache, fallback]) {
      expect(batches.flat().some(({ next }) => next?.data.startsWith('1C'))).toBe(true);
      expect(JSON.stringify(batches)).not.toContain('secret');
    }
  });

  it('rotates: the first key seals, any key opens, and a missing key is an error and no second run', async () => {
    const [plain, before, after, work] = [newCall(), newCall(), newCall(), countedWork()];
    await backend.instance().run(plain, work);
    await backend.instance(using(older)).run(before, work);
    const both = backend.instance(using(newer, older));
    expect(await Promise.all([plain, before, after].map((call) => both.run(call, work)))).toEqual([
      'run 1',
      'run 2',
      'run 3',
    ]);
    expect(await backend.instance(using(newer)).run(after, work)).toBe('run 3');
    for (const options of [using(newer), {}]) {
      await expect(backend.instance(options).run(before, work)).rejects.toMatchObject(
        refusal('record-unreadable', /key/),
      );
    }
    expect(await both.inspect(before)).toMatchObject({ result: 'run 2' });
    expect(work).toHaveBeenCalledTimes(3);
  });

  it('does not repeat a step that it cannot open', async () => {
    const [call, step] = [newCall(), countedWork()];
    const run = (key) =>
      answerOf(backend.instance(using(key)).run(call, (attempt) => attempt.step('a', step).then(failing)));
    expect([await run(older), await run(newer), await run(older)]).toEqual(['failed', 'record-unreadable', 'failed']);
    expect(step).toHaveBeenCalledOnce();
  });
});

it('takes one key as bytes, hex or base64, with the line break of a secrets file', async () => {
  const [store, call, work] = [memoryStore(), newCall(), countedWork()];
  const spellings = ['hex', 'base64', 'base64url'].map((encoding) => `${newer.toString(encoding)}\n`);
  for (const key of [new Uint8Array(newer), ...spellings]) {
    expect(await instanceOn(store, using(key)).run(call, work)).toBe('run 1');
  }
});

it("does not open a result that was copied into another key's record", async () => {
  const [store, mine] = [memoryStore(), newCall()];
  const theirs = await recordOf(store, newCall(), () => 'theirs', using(newer));
  await (await recordOf(store, mine, () => 'mine', using(newer))).write((await theirs.read()).data);
  expect(await answerOf(instanceOn(store, using(newer)).run(mine, failing))).toBe('record-unreadable');
});
