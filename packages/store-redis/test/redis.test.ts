import { startRedis, until } from '@onceward/services';
import { redisStore } from '@onceward/store-redis';
import { afterAll, afterEach, describe, expect, it, vi } from 'vitest';
import { instanceOn, newCall } from '../../core/test/support/backends.js';
import { answerOf, countedWork, failing, refusal } from '../../core/test/support/work.js';
import { callsOf, clientsOf, DRIVERS } from './clients.js';

const redis = await startRedis();
afterAll(redis.stop);
const configure = (name, value) => redis.call('CONFIG', 'SET', name, value);

describe.each(DRIVERS)('%s', (_, driver) => {
  const clients = clientsOf(driver);
  const open = (options = {}, clientOptions = {}) =>
    instanceOn(redisStore({ client: clients.node(redis, clientOptions), ...options }));
  afterEach(async () => {
    clients.disconnect();
    await Promise.all([configure('maxmemory', 0), configure('maxmemory-policy', 'noeviction'), redis.call('FLUSHALL')]);
  });

  it.each(['volatile-lru', 'volatile-ttl', 'allkeys-lfu'])(
    'refuses a server set to %s until that is mended or accepted',
    async (policy) => {
      await configure('maxmemory-policy', policy);
      const [idempotency, call, work] = [open(), newCall(), countedWork()];
      const advice = new RegExp(`${policy}.*noeviction.*allowEviction`);
      await expect(idempotency.run(call, work)).rejects.toMatchObject(refusal('invalid-setup', advice));
      expect([await redis.call('DBSIZE'), await open({ allowEviction: true }).run(call, work)]).toEqual([0, 'run 1']);
      await configure('maxmemory-policy', 'noeviction');
      expect(await until(() => idempotency.run(call, work))).toBe('run 1');
    },
  );

  it('notices a policy that is changed later', async () => {
    const idempotency = open();
    await idempotency.run(newCall(), () => 1);
    await configure('maxmemory-policy', 'allkeys-lru');
    await expect.poll(() => answerOf(idempotency.inspect(newCall())), { timeout: 30_000 }).toBe('invalid-setup');
  });

  it('says what to do where INFO is not allowed', async () => {
    await redis.call('ACL', 'SETUSER', 'limited', 'on', '>test', '~*', '+@all', '-info');
    const user = { username: 'limited', password: 'test', enableReadyCheck: false };
    await expect(open({}, user).run(newCall(), failing)).rejects.toMatchObject(refusal('invalid-setup', /Allow INFO/));
    expect(await open({ allowEviction: true, waitForReplica: false }, user).run(newCall(), () => 'ran')).toBe('ran');
  });

  it('refuses new keys when memory is full, and replays in the same batch', async () => {
    const [idempotency, done, fresh] = [open(), newCall(), newCall()];
    await idempotency.run(done, () => 'done');
    await configure('maxmemory', 1);
    const batch = [fresh, done].map((call) => answerOf(idempotency.run(call, failing)));
    expect(await Promise.all(batch)).toEqual(['store-unavailable', 'done']);
    await configure('maxmemory', 0);
    expect(await idempotency.run(fresh, () => 'ran')).toBe('ran');
  });

  it('sends the operations of one turn as one script call, also after the script was flushed', async () => {
    const idempotency = open();
    await idempotency.run(newCall(), () => 1);
    await redis.call('SCRIPT', 'FLUSH');
    await idempotency.run(newCall(), () => 1);
    await redis.call('CONFIG', 'RESETSTAT');
    await Promise.all(Array.from({ length: 20 }, () => idempotency.run(newCall(), () => 1)));
    expect([await callsOf(redis, 'evalsha'), await callsOf(redis, 'wait')]).toEqual([2, 0]);
  });

  it("keeps one expiring key for each record, under the client's keyPrefix", async () => {
    const [call, work] = [newCall(), countedWork()];
    for (const keyPrefix of ['a:', 'b:', 'a:']) await open({}, { keyPrefix }).run(call, work);
    const keys = (await redis.call('KEYS', '*')).sort();
    expect([keys.map((key) => key.slice(0, 5)), work.mock.calls.length]).toEqual([['a:ow:', 'b:ow:'], 2]);
    expect(await redis.call('TTL', keys[0])).toBeCloseTo(86_400, -3);
  });

  it.each([
    ['an empty value', (key) => redis.call('SET', key, '')],
    ['a short value', (key) => redis.call('SET', key, 'short')],
    ['another type', (key) => redis.call('DEL', key).then(() => redis.call('LPUSH', key, 'item'))],
  ])('takes a key with %s for damaged, not absent, and serves the rest of its batch', async (_, damage) => {
    const [idempotency, call, work] = [open(), newCall(), vi.fn(() => 'ran')];
    await idempotency.run(call, () => 1);
    await damage(await redis.call('RANDOMKEY'));
    const batch = [call, newCall()].map((next) => answerOf(idempotency.run(next, work)));
    expect(await Promise.all(batch)).toEqual(['record-unreadable', 'ran']);
  });
});

it('takes an ioredis client, and nothing else', () => {
  for (const options of [{}, { client: redis.url }, { client: { get() {} } }, { url: redis.url }]) {
    expect(() => redisStore(options)).toThrow(/client/);
  }
});
