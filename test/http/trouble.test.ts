import { startRedis, until } from '@onceward/services';
import { memoryStore } from '@onceward/store-memory';
import { redisStore } from '@onceward/store-redis';
import { Redis } from 'ioredis';
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { kits } from './matrix.js';
import { gate, serve } from './support.js';

let server;
let client;
beforeAll(async () => {
  server = await startRedis();
  client = new Redis(server.url);
});
afterAll(() => client.quit().then(server.stop));
afterEach(async () => {
  vi.useRealTimers();
  await server.thaw();
});

describe.each(kits)('$name', (kit) => {
  test('a silent store means 503 and no run, then or later', async () => {
    const shop = await serve(kit, redisStore({ client }), { instance: { storeTimeoutMs: 500 } });
    await until(async () => (await shop.send({ key: 'warm' })).status === 201);
    await server.freeze();
    const refused = await shop.send();
    expect(refused).toMatchObject({ status: 503, code: 'store-unavailable', headers: { 'retry-after': '1' } });
    expect(refused.json.detail).not.toMatch(/500 ms/);
    await server.thaw();
    await client.ping();
    expect(shop.runs).toBe(1);
    expect(await shop.retry()).toMatchObject({ status: 201, json: { run: 2 } });
  });

  test('if the store falls silent during the work, the caller gets the answer and it is stored later', async () => {
    const instance = { storeTimeoutMs: 500, namespace: kit.name };
    const shop = await serve(kit, redisStore({ client }), { instance, work: async () => void (await server.freeze()) });
    expect(await shop.send()).toMatchObject({ status: 201, json: { run: 1 } });
    await server.thaw();
    const other = await serve(kit, redisStore({ client }), { instance: { namespace: kit.name } });
    expect(await other.retry()).toMatchObject({ replayed: true, json: { run: 1 } });
  });

  test('a damaged record is the app’s error, never a second run', async () => {
    const shop = await serve(kit, redisStore({ client }));
    await shop.send();
    await client.append(`ow:${shop.events[0].id}`, 'x');
    expect((await shop.send()).status).toBe(500);
    expect([shop.errors[0].code, shop.runs]).toEqual(['record-unreadable', 1]);
  });

  test('renewal ends 10 minutes after a hang-up that the handler never answers', async () => {
    const attempts = [];
    const work = ({ attempt, run }) => attempts.push(attempt) && run === 1 && gate().opened.then();
    const shop = await serve(kit, memoryStore(), { work: (context) => work(context) || undefined });
    vi.useFakeTimers({ toFake: ['setTimeout', 'setInterval', 'clearTimeout', 'clearInterval', 'Date'] });
    const first = shop.start();
    await shop.untilRuns(1);
    const timers = vi.getTimerCount();
    first.hangUp();
    await until(() => vi.getTimerCount() > timers);
    await vi.advanceTimersByTimeAsync(590_000);
    expect((await shop.send()).code).toBe('in-progress');
    await vi.advanceTimersByTimeAsync(45_000);
    expect(attempts[0].signal.aborted).toBe(true);
    expect((await shop.send()).status).toBe(201);
    expect(attempts[1].number).toBe(2);
  });
});
