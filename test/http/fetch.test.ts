import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { serve } from '@hono/node-server';
import { withIdempotency } from '@onceward/adapter-fetch';
import { idempotent } from '@onceward/adapter-fetch/hono';
import { createIdempotency } from '@onceward/core';
import { until } from '@onceward/services';
import { memoryStore } from '@onceward/store-memory';
import { Hono } from 'hono';
import { HTTPException } from 'hono/http-exception';
import { timeout } from 'hono/timeout';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { gate } from './support.js';

const fresh = () => createIdempotency({ store: memoryStore() });
const request = () =>
  new Request('http://localhost/orders', { method: 'POST', headers: { 'idempotency-key': 'K' }, body: '{}' });
const guarded = (handler) => withIdempotency(fresh(), { scope: 'shared' }, handler);

test('the answer is stored though nobody reads it, and further arguments reach the handler', async () => {
  const POST = guarded((_request, context) => Response.json(context));
  await POST(request(), { id: 1 });
  expect(await (await POST(request(), { id: 2 })).json()).toEqual({ id: 1 });
});

test.each([
  ['a Response', new Response(null, { status: 303, headers: { location: '/done;1' } })],
  ["Next.js's redirect", Object.assign(new Error('NEXT_REDIRECT'), { digest: 'NEXT_REDIRECT;replace;/done;1;303;' })],
  ["SvelteKit's redirect", { status: 303, location: '/done;1' }],
])('throwing %s is an answer, not a failure', async (_, thrown) => {
  const POST = guarded(() => Promise.reject(thrown));
  await expect(POST(request())).rejects.toBe(thrown);
  const replay = await POST(request());
  expect([replay.status, replay.headers.get('location')]).toEqual([303, '/done;1']);
});

test('a body that was read already is a set-up error', async () => {
  const used = request();
  await used.text();
  await expect(guarded(() => new Response())(used)).rejects.toMatchObject({ code: 'invalid-setup' });
});

const ownTimer = (ms) => (c, next) =>
  Promise.race([next(), sleep(ms, 0, { ref: false }).then(() => c.text('Too slow', 503))]);

describe.each([
  ['its own', 504, timeout],
  [
    'its own, with an error of the app',
    408,
    (ms) => timeout(ms, () => new HTTPException(408, { message: 'Too slow' })),
  ],
  ['a timer of the app', 503, ownTimer],
])('a timeout on Hono: %s', (_, status, limit) => {
  async function timeOut(arrange, ending) {
    const { open, opened } = gate();
    const handler = vi.fn((c) => opened.then(() => ending(c)));
    const guard = idempotent(fresh(), { scope: 'shared' });
    const app = new Hono().post('/orders', ...arrange([limit(50), guard]), handler);
    const server = serve({ fetch: app.fetch, port: 0, hostname: '127.0.0.1', overrideGlobalObjects: false });
    await once(server, 'listening');
    onTestFinished(() => void server.close());
    const send = async () => {
      const init = { method: 'POST', headers: { 'idempotency-key': 'K' }, body: '{}' };
      const response = await fetch(`http://127.0.0.1:${server.address().port}/orders`, init);
      await response.text();
      return response.status;
    };
    expect([await send(), await send()]).toEqual([status, 409]);
    open();
    return { send, handler, settled: () => until(() => send().then((latest) => latest !== 409 && latest)) };
  }
  const ahead = (middleware) => middleware;

  test('ahead, never runs a handler again that ended late', async () => {
    const { settled, handler } = await timeOut(ahead, (c) => c.json({}, 201));
    expect([await settled(), handler.mock.calls.length]).toEqual([410, 1]);
  });

  test('ahead, frees the key of a handler that threw late', async () => {
    const { settled, handler } = await timeOut(ahead, () => Promise.reject(new HTTPException(502)));
    expect([await settled(), handler.mock.calls.length]).toEqual([502, 2]);
  });

  if (limit !== ownTimer) {
    test('behind, does not free the key', async () => {
      const { send, handler } = await timeOut(
        (middleware) => middleware.toReversed(),
        (c) => c.json({}, 201),
      );
      expect([await send(), handler.mock.calls.length]).toEqual([409, 1]);
    });
  }

  test("ahead, does not take the handler's own error for itself", async () => {
    const handler = vi.fn(() => Promise.reject(new HTTPException(status)));
    const slowAfter = (_c, next) => next().then(() => sleep(5));
    const app = new Hono().post('/orders', limit(60_000), idempotent(fresh(), { scope: 'shared' }), slowAfter, handler);
    const statuses = [(await app.fetch(request())).status, (await app.fetch(request())).status];
    expect([...statuses, handler.mock.calls.length]).toEqual([status, status, 2]);
  });
});

test('a response that cannot be read leaves its key neither in progress nor free', async () => {
  const POST = guarded(() => Object.defineProperty(new Response('done'), 'headers', { value: undefined }));
  await expect(POST(request())).rejects.toThrow(TypeError);
  expect((await POST(request())).status).toBe(410);
});

test('work that outlives a timeout unseen is never run again', async () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const app = new Hono().post('/orders', idempotent(fresh(), { scope: 'shared' }), timeout(50), () => gate().opened);
  const first = app.fetch(request());
  await vi.waitUntil(() => vi.getTimerCount() > 1);
  await vi.advanceTimersByTimeAsync(50);
  expect((await first).status).toBe(504);
  await vi.advanceTimersByTimeAsync(700_000);
  expect((await app.fetch(request())).status).toBe(410);
});
