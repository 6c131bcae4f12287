import { getEventListeners } from 'node:events';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { createClient, NoAnswerError } from '@onceward/client';
import { describe, expect, test } from 'vitest';
import { created, cutOff, problem, reply, reset, scripted, silence, stall } from './scripted-server.js';

const client = createClient({ backoffMs: 1, maxBackoffMs: 2 });
const keysOf = (seen) => seen.map((request) => request.headers['idempotency-key']);

/** The waits that the client chooses, up to the `count`th, which it is stopped from sitting out. */
async function waitsOf(url, count, options) {
  const waits = [];
  const stop = new AbortController();
  const onRetry = ({ waitMs }) => waits.push(waitMs) === count && stop.abort('enough');
  await expect(client.post(url, { ...options, onRetry, signal: stop.signal })).rejects.toBe('enough');
  return waits;
}

describe('retries, with the same key', () => {
  test.each([
    ['a reset connection', reset],
    ['a body cut off midway', cutOff],
    ['in-progress', problem(409, 'in-progress')],
    ['429', reply(429)],
    ['502', reply(502)],
    ['503', problem(503, 'store-unavailable')],
    ['504', reply(504)],
  ])('%s', async (_name, trouble) => {
    const { url, seen } = await scripted(trouble, trouble, created);
    const answer = await client.post(url);
    expect(answer).toMatchObject({ status: 201, tries: 3, outcome: 'known' });
    expect(await answer.text()).toBe('made');
    expect(answer.key).toMatch(/^[0-9a-f]{32}$/);
    expect(keysOf(seen)).toEqual([answer.key, answer.key, answer.key]);
  });

  test.each([
    ['before the headers', silence],
    ['in the body', stall],
  ])('a time-out %s', async (_name, trouble) => {
    const { url, seen } = await scripted(trouble, created);
    const errors = [];
    const answer = await client.post(url, { tryTimeoutMs: 300, onRetry: ({ error }) => errors.push(error.name) });
    expect(await answer.text()).toBe('made');
    expect(errors[0]).toBe('TimeoutError');
    expect(new Set(keysOf(seen))).toEqual(new Set([answer.key]));
  });

  test.each([
    [{ key: 'K' }, 'idempotency-key'],
    [{ headers: { 'IDEMPOTENCY-key': 'K' } }, 'idempotency-key'],
    [{ headers: [['X-Idempotency-Key', 'K']] }, 'x-idempotency-key'],
  ])("the caller's key %j is on every try when the first answer is dropped", async (options, header) => {
    const { url, seen } = await scripted(reset, created);
    expect((await client.post(url, options)).key).toBe('K');
    const sent = seen.map(({ headers }) => Object.entries(headers).filter(([name]) => name.includes('idempotency')));
    expect(sent).toEqual([[[header, 'K']], [[header, 'K']]]);
  });
});

describe('does not retry', () => {
  test.each([
    [400, 'key-invalid', 'known'],
    [401, undefined, 'known'],
    [408, undefined, 'known'],
    [409, undefined, 'known'],
    [409, 'token-invalid', 'known'],
    [409, 'token-used', 'answer-lost'],
    [409, 'outcome-unknown', 'unknown'],
    [410, 'result-not-kept', 'answer-lost'],
    [413, 'request-too-large', 'known'],
    [422, 'mismatch', 'known'],
    [500, undefined, 'unknown'],
  ])('%i %s, whose outcome is %s', async (status, code, outcome) => {
    const { url, seen } = await scripted(problem(status, code, { 'Retry-After': '0' }), created);
    const answer = await client.post(url);
    expect(answer).toMatchObject({ status, code, outcome, tries: 1, replayed: false });
    expect(await answer.json()).toEqual({ code });
    expect(seen).toHaveLength(1);
  });

  test.each([
    ['application/json', '{"code":"in-progress"}'],
    ['application/problem+json', 'not JSON'],
    ['application/problem+json', 'null'],
  ])("an app's own 409 in %s: %s", async (type, body) => {
    const { url } = await scripted(reply(409, { 'Content-Type': type }, body), created);
    expect(await client.post(url)).toMatchObject({ status: 409, code: undefined, tries: 1 });
  });

  test('a replay, whatever its status', async () => {
    const { url } = await scripted(reply(503, { 'Idempotent-Replayed': 'true' }), created);
    expect(await client.post(url)).toMatchObject({ status: 503, replayed: true, tries: 1, outcome: 'known' });
  });

  test("a fault in the caller's own fetch", async () => {
    const fault = new Error('signed out');
    let calls = 0;
    const own = createClient({ fetch: () => Promise.reject(++calls && fault) });
    await expect(own.post('http://127.0.0.1/')).rejects.toBe(fault);
    expect(calls).toBe(1);
  });
});

describe('bounds', () => {
  test('retries: 0 makes one try', async () => {
    const { url, seen } = await scripted(reset, created);
    await expect(createClient({ retries: 0 }).post(url)).rejects.toMatchObject({ name: 'NoAnswerError', tries: 1 });
    expect(seen).toHaveLength(1);
  });

  test('out of tries with no answer, the error holds what a resend needs', async () => {
    const { url, seen } = await scripted(reset);
    const error = await client.post(url, { retries: 2, token: 'T' }).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(NoAnswerError);
    expect(error).toMatchObject({ tries: 3, token: 'T', cause: expect.any(TypeError) });
    expect(keysOf(seen)).toEqual([error.key, error.key, error.key]);
  });

  test('out of tries with an answer, the caller gets it', async () => {
    const { url } = await scripted(problem(409, 'in-progress'));
    expect(await client.post(url, { retries: 2 })).toMatchObject({ code: 'in-progress', tries: 3, outcome: 'unknown' });
  });

  test('the total time cuts a try short', async () => {
    const { url } = await scripted(silence);
    const call = client.post(url, { totalTimeoutMs: 50, tryTimeoutMs: 3_600_000 });
    await expect(call).rejects.toMatchObject({ name: 'NoAnswerError', tries: 1, cause: { name: 'TimeoutError' } });
  });

  test('a Retry-After past the total time is neither sat out nor cut short', async () => {
    const { url } = await scripted(reply(429, { 'Retry-After': '3600' }), created);
    expect(await client.post(url)).toMatchObject({ status: 429, tries: 1, outcome: 'known' });
  });
});

describe('waits', () => {
  test('double up to their ceiling', async () => {
    const { url } = await scripted(reply(503));
    const waits = await waitsOf(url, 6, { backoffMs: 4, maxBackoffMs: 32 });
    for (const [index, ceiling] of [4, 8, 16, 32, 32, 32].entries()) {
      expect(waits[index]).toBeGreaterThanOrEqual(ceiling / 2);
      expect(waits[index]).toBeLessThanOrEqual(ceiling);
    }
  });

  test('differ between callers told the same Retry-After', async () => {
    const { url } = await scripted(reply(503, { 'Retry-After': '1' }));
    const crowd = Array.from({ length: 20 }, () => waitsOf(url, 1, { backoffMs: 5000, maxBackoffMs: 5000 }));
    expect(new Set((await Promise.all(crowd)).flat()).size).toBeGreaterThan(10);
  });

  test.each([
    [{ 'Retry-After': '7' }, 7001],
    [{ 'Retry-After': 'Mon, 01 Jan 2001 00:00:09 GMT', Date: 'Mon, 01 Jan 2001 00:00:00 GMT' }, 9001],
    [{ 'Retry-After': 'Mon, 01 Jan 2001 00:00:09 GMT' }, 1],
    [{ 'Retry-After': 'soon' }, 1],
    [{ 'Retry-After': '-5' }, 1],
  ])('follow %j', async (headers, waitMs) => {
    const { url } = await scripted(problem(409, 'in-progress', headers));
    expect(await waitsOf(url, 1)).toEqual([waitMs]);
  });
});

describe('AbortSignal', () => {
  test('aborted already, nothing is sent', async () => {
    const { url, seen } = await scripted(created);
    await expect(client.post(url, { signal: AbortSignal.abort('no') })).rejects.toBe('no');
    await expect(client.fetch(new Request(url, { signal: AbortSignal.abort('no') }))).rejects.toBe('no');
    expect(seen).toEqual([]);
  });

  test("ends a try, and the caller's own time-out is not retried", async () => {
    const stop = new AbortController();
    const reason = new DOMException('mine', 'TimeoutError');
    const { url, seen } = await scripted(() => stop.abort(reason), created);
    await expect(client.post(url, { signal: stop.signal })).rejects.toBe(reason);
    expect(seen).toHaveLength(1);
  });

  test.each([
    ['an option', (url, signal) => client.post(url, { signal })],
    ['a Request', (url, signal) => client.fetch(new Request(url, { method: 'POST', signal }))],
  ])('in %s, closes the connection also after a garbage collection', async (_name, send) => {
    setFlagsFromString('--expose-gc');
    const stop = new AbortController();
    let response = null;
    const { url } = await scripted((res) => {
      response = res;
      stall(res);
    });
    const call = send(url, stop.signal);
    await expect.poll(() => response, { timeout: 30_000 }).toBeTruthy();
    runInNewContext('gc')();
    stop.abort('left');
    await expect(call).rejects.toBe('left');
    await expect.poll(() => response.destroyed, { timeout: 30_000 }).toBe(true);
  });

  test('ends a wait', async () => {
    const stop = new AbortController();
    const { url, seen } = await scripted(reply(503, { 'Retry-After': '100' }), created);
    const onRetry = () => setImmediate(() => stop.abort('left'));
    await expect(client.post(url, { signal: stop.signal, onRetry })).rejects.toBe('left');
    expect(seen).toHaveLength(1);
  });

  test('keeps no listener, and cannot spoil an answer afterwards', async () => {
    const stop = new AbortController();
    const { url } = await scripted(reset, created);
    const answer = await client.post(url, { signal: stop.signal, json: 1 });
    expect(getEventListeners(stop.signal, 'abort')).toEqual([]);
    stop.abort();
    expect(await answer.text()).toBe('made');
  });
});

test.each([
  ['a lost answer', 'unknown', [reset]],
  ['a 504', 'unknown', [reply(504)]],
  ['a lost answer and a 429', 'unknown', [reset, reply(429)]],
  ['a store that was down', 'known', [problem(503, 'store-unavailable')]],
])('a 401 after %s leaves the outcome %s', async (_name, outcome, before) => {
  const { url } = await scripted(...before, reply(401));
  expect(await client.post(url)).toMatchObject({ status: 401, outcome });
});
