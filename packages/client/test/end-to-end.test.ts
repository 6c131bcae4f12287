import { createClient, TokenError } from '@onceward/client';
import { startProxy, until } from '@onceward/services';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { ordersServer } from './orders-server.js';
import { reply, reset, scripted } from './scripted-server.js';

async function throughProxy(options = {}) {
  const server = await ordersServer();
  const proxy = await startProxy(server.port);
  onTestFinished(() => proxy.stop());
  const client = createClient({ baseUrl: `http://127.0.0.1:${proxy.port}`, backoffMs: 1, maxBackoffMs: 4, ...options });
  return { server, proxy, client };
}

function dropOnce(proxy, path) {
  proxy.drop(({ request }) => proxy.faults === 0 && request.includes(`POST ${path} `));
}

test('1,000 orders through a proxy that drops 30% of responses make exactly 1,000', async () => {
  const { server, proxy, client } = await throughProxy({ retries: 40 });
  const dice = fc.sample(fc.noBias(fc.nat(99)), { seed: 1, numRuns: 5000 });
  proxy.drop(() => dice.pop() < 30);

  const answers = [];
  let next = 0;
  async function customer() {
    for (let n = next++; n < 1000; n = next++) answers[n] = await client.post('/orders', { json: { n } });
  }
  await Promise.all(Array.from({ length: 20 }, customer));

  expect(server.orders).toHaveLength(1000);
  for (const [n, answer] of answers.entries()) {
    const id = Number((await answer.text()).replace('Order ', ''));
    expect([answer.status, server.orders[id - 1], answer.replayed]).toEqual([201, { n }, answer.tries > 1]);
  }
  expect(server.posts).toHaveLength(1000 + proxy.faults);
  expect(proxy.faults / server.posts.length).toBeCloseTo(0.3, 1);
});

test('a duplicate waits out in-progress and gets the replay; another body is refused at once', async () => {
  const { server, client } = await throughProxy();
  const statuses = [];
  server.before = () => until(() => statuses.length > 0);
  const send = (json) => client.post('/orders', { key: 'K', json, onRetry: ({ status }) => statuses.push(status) });
  const answers = await Promise.all([send({ n: 1 }), send({ n: 1 })]);
  expect(answers.map((answer) => answer.replayed).sort()).toEqual([false, true]);
  expect(statuses[0]).toBe(409);
  expect(await send({ n: 2 })).toMatchObject({ status: 422, code: 'mismatch', tries: 1 });
  expect(server.orders).toEqual([{ n: 1 }]);
});

describe('tokens', () => {
  test("one is fetched with the write's credentials, and spent by a retry after a failure", async () => {
    const { server, client } = await throughProxy();
    server.before = async (res) => server.posts.length === 2 && res.sendStatus(503);
    const answer = await client.post('/spend', { json: { n: 1 }, tokenUrl: '/token', headers: { Authorization: 'a' } });
    expect(answer).toMatchObject({ status: 201, tries: 2, outcome: 'known' });
    expect(server.posts).toEqual(['/token', '/spend', '/spend']);
  });

  test.each([
    ['/spend', { status: 409, code: 'token-used', outcome: 'answer-lost' }],
    ['/spend-or-replay', { status: 201, replayed: true, outcome: 'known' }],
  ])('spent on %s with the answer lost, no second one is fetched', async (path, expected) => {
    const { server, proxy, client } = await throughProxy();
    dropOnce(proxy, path);
    expect(await client.post(path, { json: { n: 1 }, tokenUrl: '/token' })).toMatchObject(expected);
    expect(server.posts).toEqual(['/token', path, path]);
    expect(server.orders).toEqual([{ n: 1 }]);
  });

  test('a call that gave up is resumed from its error', async () => {
    const { server, proxy, client } = await throughProxy({ retries: 0 });
    dropOnce(proxy, '/spend-or-replay');
    const options = { json: { n: 1 }, tokenUrl: '/token' };
    const { key, token } = await client.post('/spend-or-replay', options).catch((error) => error);
    expect(await client.post('/spend-or-replay', { ...options, key, token })).toMatchObject({ replayed: true, key });
    expect(server.orders).toHaveLength(1);
  });

  test('one fetched ahead is good for its owner only', async () => {
    const { client } = await throughProxy();
    const token = await client.token('/token');
    const stranger = await client.post('/spend', { token, headers: { Authorization: 'other' } });
    expect(stranger).toMatchObject({ code: 'token-invalid', tries: 1 });
    expect((await client.post('/spend', { token })).status).toBe(201);
  });

  test.each([
    [401, reply(401)],
    [200, reply(200, {}, '<h1>Sign in</h1>')],
    [undefined, reset],
  ])('without a token (status %s) the write is not sent', async (status, step) => {
    const { url, seen } = await scripted(step);
    const call = createClient({ baseUrl: url, retries: 0 }).post('/spend', { tokenUrl: '/token' });
    await expect(call).rejects.toBeInstanceOf(TokenError);
    await expect(call).rejects.toMatchObject({ status });
    expect(seen.map((request) => request.url)).toEqual(['/token']);
  });
});
