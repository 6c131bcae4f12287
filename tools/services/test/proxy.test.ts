import { type FaultProxy, type RedisServer, startProxy, startRedis, until } from '@onceward/services';
import { Redis } from 'ioredis';
import { afterEach, beforeEach, expect, test } from 'vitest';

let redis: RedisServer;
let proxy: FaultProxy;
let client: Redis;

beforeEach(async () => {
  redis = await startRedis();
  proxy = await startProxy(redis.port);
  client = new Redis(proxy.port, '127.0.0.1');
  await client.ping();
});

afterEach(async () => {
  client.disconnect();
  await proxy.stop();
  await redis.stop();
});

test('a dropped reply follows a delivered request, so the resent command runs twice', async () => {
  proxy.drop();
  expect(await client.incr('n')).toBe(2);
  expect(proxy.faults).toBe(1);
});

test('a predicate picks the replies to withhold', async () => {
  proxy.silence(({ request }) => request.includes('quiet'));
  expect(await client.incr('loud')).toBe(1);
  const quiet = client.incr('quiet');
  await until(() => proxy.faults === 1);
  proxy.heal();
  expect(await quiet).toBe(2);
});

test('delayed replies keep their order', async () => {
  proxy.delay(100);
  const first = client.incr('n');
  await until(() => proxy.faults === 1);
  expect(await Promise.all([first, client.incr('n')])).toEqual([1, 2]);
});
