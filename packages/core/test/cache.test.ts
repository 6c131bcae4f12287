import { until } from '@onceward/services';
import { memoryStore } from '@onceward/store-memory';
import { afterEach, describe, expect, it } from 'vitest';
import { instanceOn, locate, newCall, useBackend } from './support/backends.js';
import { answerOf, beginRun, countedWork, failing, recordOf, retried, watched } from './support/work.js';

const postgres = useBackend('postgres');
// As a cache, a Redis that evicts is fine.
const redis = useBackend('redis', { args: ['--maxmemory-policy', 'allkeys-lru'] });
afterEach(async () => {
  redis.server.thaw();
  await redis.server.start();
});

/** Retries until the cache answers by itself. */
function fromCache(cache, call, work = failing) {
  const idempotency = instanceOn(Object.assign(watched(postgres.store), { down: true }), { cache });
  return retried(async () => {
    await postgres.instance({ cache }).run(call, work);
    return idempotency.run(call, failing);
  });
}

describe.each([
  ['Redis', () => redis.store],
  ['memory', memoryStore],
])('%s in front of Postgres', (_, openCache) => {
  it('answers duplicates and mismatches with no database query', async () => {
    const [cache, store, call] = [openCache(), watched(postgres.store), newCall()];
    await instanceOn(store, { cache }).run(call, () => 'first');
    expect(await fromCache(cache, call)).toBe('first');
    store.batches.length = 0;
    expect(await instanceOn(store, { cache }).run(call, failing)).toBe('first');
    expect(await answerOf(instanceOn(store, { cache }).run({ ...call, payload: 2 }, failing))).toBe('mismatch');
    expect(store.batches).toEqual([]);
  });

  it('is filled by a transaction, and by a replay of work that it never saw', async () => {
    const [cache, committed, unseen] = [openCache(), newCall(), newCall()];
    await postgres.instance({ cache }).transact(committed, () => 'committed');
    await postgres.instance().run(unseen, () => 'unseen');
    const alone = instanceOn(Object.assign(watched(postgres.store), { down: true }), { cache });
    expect(await retried(() => alone.transact(committed, failing))).toBe('committed');
    expect(await fromCache(cache, unseen)).toBe('unseen');
  });

  it('holds nothing of work that is running or has failed', async () => {
    const [idempotency, call] = [postgres.instance({ cache: openCache() }), newCall()];
    const first = await beginRun(idempotency, call);
    expect(await answerOf(idempotency.run(call, failing))).toBe('in-progress');
    await first.fail();
    expect(await idempotency.run(call, () => 'retried')).toBe('retried');
  });

  it('loses its copy to forget', async () => {
    const [cache, call, work] = [openCache(), newCall(), countedWork()];
    await fromCache(cache, call, work);
    expect(await postgres.instance({ cache }).forget(call)).toBe(true);
    expect(await postgres.instance({ cache }).run(call, work)).toBe('run 2');
    expect(await postgres.instance({ cache }).run(call, work)).toBe('run 2');
  });

  it('has no copy that outlives its original', async () => {
    const [cache, call, work] = [openCache(), newCall({ ttlMs: 600 }), countedWork()];
    const idempotency = postgres.instance({ cache });
    await idempotency.run(call, work);
    await until(async () => !(await idempotency.inspect(locate(call))));
    expect(await idempotency.run(call, work)).toBe('run 2');
  });
});

it('takes a damaged copy for a miss', async () => {
  const [cache, call] = [memoryStore(), newCall()];
  await postgres.instance().run(call, () => 'first');
  await (await recordOf(cache, call, () => 1)).write('damaged');
  expect(await postgres.instance({ cache }).run(call, failing)).toBe('first');
});

it.each([
  ['flushed', () => redis.server.call('FLUSHALL')],
  ['frozen', () => redis.server.freeze()],
  ['stopped', () => redis.server.kill()],
])('with the cache %s under load, nothing runs twice or fails', async (_, strike) => {
  const instances = [1, 2].map(() => postgres.instance({ cache: redis.store, waitMs: 30_000 }));
  const [name, executed] = [newCall().key, []];
  const work = ({ key }) => executed.push(key) && key;
  let sent = 0;
  async function send() {
    while (sent < 2000) {
      const request = sent++;
      if (request === 500 || request === 1200) await strike();
      const key = String((request * 7) % Math.ceil((request + 1) / 5));
      expect(await instances[request % 2].run({ name, key }, work)).toBe(key);
    }
  }
  await Promise.all(Array.from({ length: 32 }, send));
  expect(executed.length).toBeGreaterThan(200);
  expect(new Set(executed).size).toBe(executed.length);
});

it('keeps the record when forget cannot reach the cache', async () => {
  const [idempotency, call] = [
    postgres.instance({ cache: Object.assign(watched(memoryStore()), { down: true }) }),
    newCall(),
  ];
  await idempotency.run(call, () => 'first');
  expect([await answerOf(idempotency.forget(call)), await idempotency.run(call, failing)]).toEqual([
    'store-unavailable',
    'first',
  ]);
});
