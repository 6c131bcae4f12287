import { Readable } from 'node:stream';
import { createClient } from '@onceward/client';
import { describe, expect, test } from 'vitest';
import { created, reply, reset, scripted } from './scripted-server.js';

const client = createClient({ backoffMs: 1 });
const bytes = Buffer.from([0, 255, 13, 10, 128]);

describe('every try has the same body', () => {
  test.each([
    ['json', { json: { a: 'é' } }, '{"a":"é"}', 'application/json'],
    ['null as json', { json: null }, 'null', 'application/json'],
    ['own type', { json: 1, headers: { 'content-type': 'application/x+json' } }, '1', 'application/x+json'],
    ['text', { body: 'é' }, 'é', 'text/plain;charset=UTF-8'],
    ['fields', { body: new URLSearchParams('a=1 2') }, 'a=1+2', 'application/x-www-form-urlencoded;charset=UTF-8'],
    ['Blob', { body: new Blob([bytes], { type: 'image/png' }) }, bytes, 'image/png'],
    ['part of a buffer', { body: bytes.subarray(1, 3) }, [255, 13], undefined],
    ['web stream', { body: ReadableStream.from([bytes, bytes]) }, [...bytes, ...bytes], undefined],
    ['Node stream', { body: Readable.from([bytes, bytes]) }, [...bytes, ...bytes], undefined],
    ['none', {}, '', undefined],
  ])('%s', async (_name, options, body, type) => {
    const { url, seen } = await scripted(reset, reply(503), created);
    await client.post(url, options);
    const sent = seen.map((request) => [request.body, request.headers['content-type']]);
    expect(sent).toEqual(Array(3).fill([Buffer.from(body), type]));
  });

  test.each([
    ['FormData', (url, body) => client.fetch(url, { method: 'PUT', body })],
    ['a Request', (url, body) => client.fetch(new Request(url, { method: 'PUT', body }))],
  ])('%s with a file, boundary included', async (_name, send) => {
    const { url, seen } = await scripted(reset, created);
    const form = new FormData();
    form.append('scan', new File([bytes], 'scan.bin'));
    await send(url, form);
    expect(seen[1]).toEqual(seen[0]);
    expect(seen[1].method).toBe('PUT');
    const parsed = await new Response(seen[1].body, { headers: seen[1].headers }).formData();
    expect(Buffer.from(await parsed.get('scan').arrayBuffer())).toEqual(bytes);
  });

  test('a Request with a stream and a key', async () => {
    const { url, seen } = await scripted(reset, created);
    const init = { method: 'POST', body: ReadableStream.from([bytes]), duplex: 'half' };
    await client.fetch(new Request(url, { ...init, headers: { 'Idempotency-Key': 'K' } }));
    expect(seen.map(({ body, headers }) => [body, headers['idempotency-key']])).toEqual(Array(2).fill([bytes, 'K']));
  });

  test('a buffer that the caller reuses at once', async () => {
    const { url, seen } = await scripted(reset, created);
    const body = Buffer.from('first');
    const call = client.post(url, { body });
    body.fill('x');
    await call;
    expect(seen.map((request) => String(request.body))).toEqual(['first', 'first']);
  });

  test('across a 307', async () => {
    const { url, seen } = await scripted(reply(307, { Location: '/moved' }), created);
    const answer = await client.post(url, { body: bytes });
    expect(answer).toMatchObject({ url: `${url}/moved`, redirected: true, statusText: 'Created' });
    expect(seen[1]).toMatchObject({ body: bytes, headers: { 'idempotency-key': answer.key } });
  });
});

test('a stream that fails or never ends sends nothing', async () => {
  const { url, seen } = await scripted(created);
  const failing = new ReadableStream({ pull: (controller) => controller.error(new Error('disk')) });
  await expect(client.post(url, { body: failing })).rejects.toThrow('disk');
  const cancelled = [];
  const endless = new ReadableStream({ cancel: (reason) => void cancelled.push(reason.name) });
  await expect(client.post(url, { body: endless, totalTimeoutMs: 20 })).rejects.toThrow('Time ran out');
  await expect.poll(() => cancelled).toEqual(['TimeoutError']);
  expect(seen).toEqual([]);
});

test('each write has its own key, and reads have none', async () => {
  const { url, seen } = await scripted(reply(204));
  for (const method of ['POST', 'POST', 'PUT', 'PATCH', 'delete', 'GET', 'HEAD']) await client.fetch(url, { method });
  const keys = seen.map(({ headers }) => headers['idempotency-key']);
  expect(new Set(keys.slice(0, 5).filter(Boolean)).size).toBe(5);
  expect(keys.slice(5)).toEqual([undefined, undefined]);
});

test('the answer keeps its bytes and headers', async () => {
  const { url } = await scripted(reply(200, { 'Set-Cookie': ['a=1', 'b=2'] }, bytes));
  const answer = await client.post(url);
  expect(answer.headers.getSetCookie()).toEqual(['a=1', 'b=2']);
  expect(Buffer.from(await answer.arrayBuffer())).toEqual(bytes);
});

test("baseUrl keeps its path, and a call's headers win over the client's", async () => {
  const { url, seen } = await scripted(created);
  for (const baseUrl of [`${url}/v1`, new URL(`${url}/v1/`)]) {
    const api = createClient({ baseUrl, headers: { a: 'client', b: 'client' } });
    for (const path of ['orders?x=1', '/orders?x=1', `${url}/v1/orders?x=1`]) {
      await api.post(path, { headers: { B: 'call' } });
    }
  }
  expect(seen).toMatchObject(Array(6).fill({ url: '/v1/orders?x=1', headers: { a: 'client', b: 'call' } }));
});

test('in Node, a dispatcher reaches fetch', async () => {
  const { url, seen } = await scripted(created);
  const dispatcher = {
    dispatch() {
      throw new Error('through the dispatcher');
    },
  };
  const error = await client.post(url, { dispatcher, retries: 0 }).catch((thrown) => thrown);
  expect(error.cause.cause.message).toBe('through the dispatcher');
  expect(seen).toEqual([]);
});

test.each([
  [{ key: '' }, '"key" must be'],
  [{ key: null }, '"key" must be'],
  [{ key: 7 }, '"key" must be'],
  [{ key: 'é' }, '"key" must be'],
  [{ key: 'a ' }, '"key" must be'],
  [{ key: 'a\r\nb: c' }, '"key" must be'],
  [{ key: 'k'.repeat(256) }, '"key" must be'],
  [{ key: 'a', headers: { 'Idempotency-Key': 'b' } }, 'differ'],
  [{ token: '' }, '"token" must be'],
  [{ body: { a: 1 } }, 'Pass it as "json"'],
  [{ body: 'a', json: 1 }, 'not both'],
  [{ method: 'GET', json: 1 }, 'has no body'],
  [{ mode: 'no-cors' }, 'drops the key'],
  [{ retries: -1 }, '"retries" must be'],
  [{ headers: { 'bad name': 'x' } }, 'header name'],
])('bad input is refused before any try: %o', async (options, message) => {
  const { url, seen } = await scripted(created);
  await expect(client.fetch(url, { method: 'POST', ...options })).rejects.toThrow(message);
  expect(seen).toEqual([]);
});

test('a URL without its scheme is refused', async () => {
  await expect(client.post('localhost:3000/orders')).rejects.toThrow('must start with http');
});

test.each([
  [{ retry: 3 }, 'Unknown option "retry"'],
  [{ retries: '3' }, 'not a string'],
  [{ tryTimeoutMs: 0 }, '"tryTimeoutMs" must be'],
  [{ totalTimeoutMs: Number.POSITIVE_INFINITY }, 'not Infinity'],
  [{ backoffMs: Number.NaN }, 'not NaN'],
  [{ onRetry: true }, 'must be a function'],
  [{ headers: { 'Idempotency-Key': 'K' } }, 'every request one key'],
])('createClient refuses %o', (options, message) => {
  expect(() => createClient(options)).toThrow(message);
});
