import { withIdempotency } from '@onceward/adapter-fetch';
import { idempotent } from '@onceward/adapter-fetch/hono';
import { createIdempotency } from '@onceward/core';
import { memoryStore } from '@onceward/store-memory';
import { Hono } from 'hono';
import { timeout } from 'hono/timeout';
import { expect, onTestFinished, test, vi } from 'vitest';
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

test.each(['ahead', 'behind'])("Hono's timeout, %s, does not free the key", async (place) => {
  const { open, opened } = gate();
  const middleware = [timeout(50), idempotent(fresh(), { scope: 'shared' })];
  if (place === 'behind') middleware.reverse();
  const app = new Hono().post('/orders', ...middleware, (c) =>
    opened.then(() => c.json({ key: c.get('idempotency').key })),
  );
  expect((await app.fetch(request())).status).toBe(504);
  expect((await app.fetch(request())).status).toBe(409);
  open();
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
