import { execFileSync } from 'node:child_process';
import { startRedis, until } from '@onceward/services';
import Database from 'better-sqlite3';
import { describe, expect, onTestFinished, test } from 'vitest';
import { launch, newDatabasePath, startShop } from './shop.js';

const replayed = (response) => response.headers.has('Idempotent-Replayed');

test('the printed curl line, run twice, makes one order and one replay', async () => {
  const shop = await startShop();
  const [line] = /curl .*/.exec(shop.output);
  const run = () => execFileSync('sh', ['-c', line], { stdio: 'pipe', env: { PATH: process.env.PATH } });
  const [first, second] = [run(), run()].map((output) => String(output).split('\r\n\r\n'));
  expect(first[0]).toMatch(/^HTTP\/1.1 201/);
  expect(first[0]).not.toMatch(/replayed/i);
  expect(second[0]).toMatch(/^HTTP\/1.1 201.*idempotent-replayed: true/is);
  expect(second[1]).toBe(first[1]);
  expect(await shop.get('/orders')).toEqual({ count: 1, chargedCents: 3200, latest: [JSON.parse(first[1])] });
  expect(await shop.get('/counters')).toMatchObject({
    'idempotency.requests.generated': 1,
    'idempotency.requests.replayed': 1,
  });
});

describe.each(['SQLite', 'Redis'])('with records in %s', (store) => {
  async function settings() {
    const SHOP_DB = newDatabasePath();
    if (store === 'SQLite') return { SHOP_DB };
    const redis = await startRedis();
    onTestFinished(() => redis.stop());
    return { SHOP_DB, REDIS_URL: redis.url };
  }

  test('two processes, given the same order 100 times at once, make it once', async () => {
    const env = await settings();
    const shops = await Promise.all([startShop(env), startShop(env)]);
    expect(shops[0].output).toContain(`records in ${store}`);

    const answers = await Promise.all(Array.from({ length: 100 }, (_, n) => shops[n % 2].order('K')));
    const [first, ...others] = answers.filter((answer) => answer.status !== 409 && !replayed(answer));
    expect([first.status, others]).toEqual([201, []]);
    const order = await first.json();
    for (const answer of await Promise.all(shops.map((shop) => shop.order('K')))) {
      expect([answer.status, replayed(answer), await answer.json()]).toEqual([201, true, order]);
    }
    expect(await shops[1].get('/orders')).toEqual({ count: 1, chargedCents: 2400, latest: [order] });
    const counters = await Promise.all(shops.map((shop) => shop.get('/counters')));
    expect(counters.map((counter) => counter['idempotency.requests.generated'] ?? 0).sort()).toEqual([0, 1]);
  });

  test('after a failure between the charge and the order, the retry does not go to the provider again', async () => {
    const env = await settings();
    const shop = await startShop(env);
    const database = new Database(env.SHOP_DB);
    onTestFinished(() => void database.close());
    const breakTable = (name) =>
      database.exec(`DROP TRIGGER IF EXISTS broken;
        CREATE TRIGGER broken BEFORE INSERT ON ${name} BEGIN SELECT raise(ABORT, 'broken'); END`);

    breakTable('orders');
    expect((await shop.order('K')).status).toBe(500);
    expect(await shop.get('/orders')).toMatchObject({ count: 0, chargedCents: 2400 });
    breakTable('payments');
    expect((await shop.order('K')).status).toBe(201);
    expect(await shop.get('/orders')).toMatchObject({ count: 1, chargedCents: 2400 });
  });

  test.each(['waits', 'has hung up'])('a shutdown finishes the order of a client that %s', async (client) => {
    const env = await settings();
    const shop = await startShop(env);
    const hangUp = new AbortController();
    const answer = shop.order('K', undefined, hangUp.signal).catch(() => undefined);
    await until(async () => (await shop.get('/orders')).chargedCents > 0);
    if (client === 'has hung up') hangUp.abort();
    shop.child.kill('SIGTERM');
    shop.child.kill('SIGINT');
    if (client === 'waits') expect((await answer).status).toBe(201);
    expect(await shop.exit).toEqual([0, null]);

    const next = await startShop(env);
    const retry = await next.order('K');
    expect([retry.status, replayed(retry)]).toEqual([201, true]);
    expect(await next.get('/orders')).toMatchObject({ count: 1, chargedCents: 2400 });
  });
});

test('a bad order is told why, and nothing is charged', async () => {
  const shop = await startShop();
  const bodies = ['', '[]', '{"item":"constructor","quantity":1}'].concat(
    ['0', '1.5', '100', 'true', '"x"'].map((quantity) => `{"item":"Mug","quantity":${quantity}}`),
  );
  for (const [n, body] of bodies.entries()) {
    const answer = await shop.order(`K${n}`, body);
    expect([answer.status, await answer.json()]).toEqual([400, { error: expect.stringContaining('from 1 to 99') }]);
  }
  const broken = await shop.order('K', '{"item":');
  expect([broken.status, await broken.json()]).toEqual([400, { error: expect.stringContaining('JSON') }]);
  expect(await shop.get('/orders')).toMatchObject({ count: 0, chargedCents: 0 });
});

test('a port that is taken, or is no number, ends the shop with the mend', async () => {
  const { url } = await startShop();
  for (const PORT of [new URL(url).port, 'abc']) {
    const shop = launch({ PORT });
    expect(await shop.exit).toEqual([1, null]);
    expect(shop.output).toMatch(/Set PORT to another port|PORT must be a number/);
  }
});
