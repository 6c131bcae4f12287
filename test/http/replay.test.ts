import { gunzipSync } from 'node:zlib';
import { until } from '@onceward/services';
import { expect, test } from 'vitest';
import { BOTH_PACES, onEveryAdapter } from './matrix.js';
import { BYTES, gate, serve, THIRDS } from './support.js';

function expectReplayOfBytes(answer) {
  expect(answer).toMatchObject({ status: 201, replayed: true });
  expect(answer.bytes.equals(BYTES)).toBe(true);
  expect(answer.headers).toMatchObject({ location: '/orders/1', 'content-type': 'application/octet-stream' });
  expect(answer.headers['set-cookie']).toBeUndefined();
}

/** Writes take a while, as over a slow network, so an answer that doesn't wait for them shows. */
function slow(store) {
  return {
    ...store,
    async apply(operations, timeoutMs) {
      if (operations.some((operation) => operation.expected)) await new Promise((resolve) => setTimeout(resolve, 25));
      return store.apply(operations, timeoutMs);
    },
  };
}

onEveryAdapter(BOTH_PACES, (app, kit, store) => {
  const ways = Object.keys(kit.ways);

  test.each(ways)('an answer by %s is replayed byte for byte, without its cookie', async (way) => {
    const shop = await app({ way });
    const first = await shop.send();
    expect(first).toMatchObject({ status: 201, replayed: false });
    expect(first.bytes.equals(BYTES)).toBe(true);
    expect(first.headers['set-cookie'][0]).toMatch(/^sid=secret/);
    const second = await shop.send();
    expectReplayOfBytes(second);
    expect(second.headers['x-request-id']).not.toBe(first.headers['x-request-id']);
    expect(second.headers['content-length']).toBe(String(BYTES.length));
    expect([shop.runs, shop.errors]).toEqual([1, []]);
  });

  test.each(ways)('an answer by %s is stored before the client has all of it', async (way) => {
    const instance = { namespace: `instant ${kit.name} ${way}` };
    const one = await serve(kit, slow(store()), { way, instance });
    const other = await app({ way, instance });
    await one.send();
    expectReplayOfBytes(await other.send());
  });

  test.each(ways)('an answer by %s after the client hung up is stored', async (way) => {
    const { open, opened } = gate();
    const shop = await app({ way, before: () => opened });
    const first = shop.start();
    await shop.untilRuns(1);
    first.hangUp();
    await shop.untilConnections(0);
    expect(await shop.send()).toMatchObject({ status: 409, code: 'in-progress', headers: { 'retry-after': '1' } });
    open();
    expectReplayOfBytes(await shop.retry());
    expect([shop.runs, shop.errors]).toEqual([1, []]);
  });

  test('a stream goes out as it is made, and is stored whole though the client leaves midway', async () => {
    const { open, opened } = gate();
    async function* stream() {
      yield THIRDS[0];
      await opened;
      yield* THIRDS.slice(1);
    }
    const shop = await app({ work: () => ({ stream: stream() }) });
    const first = shop.start();
    await until(() => first.received.length > 0);
    first.hangUp();
    await shop.untilConnections(0);
    open();
    const retry = await shop.retry();
    expect([retry.replayed, retry.bytes.equals(BYTES), shop.runs]).toEqual([true, true, 1]);
  });

  test('an endless stream is stopped once nobody listens and it is too large to keep', async () => {
    let stopped = false;
    async function* stream() {
      try {
        for (;;) yield await new Promise((resolve) => setImmediate(resolve, BYTES));
      } finally {
        stopped = true;
      }
    }
    const shop = await app({ options: { maxResultBytes: 100_000 }, work: () => ({ stream: stream() }) });
    const first = shop.start();
    await until(() => first.received.length > 0);
    first.hangUp();
    expect(await shop.retry()).toMatchObject({ status: 410, json: { firstStatus: 201 } });
    await until(() => stopped);
  });

  test('a stream that fails midway frees the key', async () => {
    const { open, opened } = gate();
    async function* stream() {
      yield THIRDS[0];
      await opened;
      throw new Error('disk gone');
    }
    const shop = await app({ work: ({ run }) => (run === 1 ? { stream: stream() } : undefined) });
    const first = shop.start();
    await until(() => first.received.length > 0);
    open();
    await first.answer.catch(() => {});
    expect(await shop.retry()).toMatchObject({ status: 201, json: { run: 2 } });
  });

  test.each([
    ['CSV', { headers: { 'content-type': 'text/csv' }, body: 'naïve,😀\r\n\0' }],
    ['text that starts with a BOM', { headers: { 'content-type': 'text/csv' }, body: Buffer.from('\ufeffa,b') }],
    [
      'JSON in Latin-1',
      { headers: { 'content-type': 'application/json; charset=iso-8859-1' }, body: Buffer.from('"é"', 'latin1') },
    ],
    ['JSON with no charset', { headers: { 'content-type': 'application/vnd.api+json' }, body: Buffer.from('{}') }],
    ['a 402', { status: 402, json: { declined: true } }],
    ['a redirect', { status: 303, headers: { location: '/done' } }],
    ['a 204', { status: 204, headers: { etag: '"1"' } }],
  ])('%s is replayed as it was', async (_, answer) => {
    const shop = await app({ work: () => answer });
    const [first, second] = [await shop.send(), await shop.send()];
    const comparable = ({ status, bytes, headers }) => [
      status,
      bytes,
      headers['content-type'],
      headers.location,
      headers.etag,
    ];
    expect(first.status).toBe(answer.status ?? 201);
    expect(comparable(second)).toEqual(comparable(first));
    expect([second.replayed, shop.runs]).toEqual([true, 1]);
  });

  test.each([500, 503, 401, 403, 408, 409, 423, 425, 429])('a %i frees the key at once', async (status) => {
    const shop = await app({ work: ({ run }) => (run === 1 ? { status, json: {} } : undefined) });
    expect((await shop.send()).status).toBe(status);
    expect(await shop.send()).toMatchObject({ status: 201, replayed: false, json: { run: 2 } });
    expect(shop.events.map(({ outcome }) => outcome)).toEqual(['failed', 'generated']);
  });

  test('a handler that throws frees the key at once', async () => {
    const shop = await app({ work: ({ run }) => (run === 1 ? Promise.reject(new Error('boom')) : undefined) });
    expect((await shop.send()).status).toBe(500);
    expect(await shop.send()).toMatchObject({ status: 201, json: { run: 2 } });
    expect(shop.events[0].error.message).toBe('boom');
  });

  test('storeWhen decides what is stored', async () => {
    const shop = await app({
      options: { storeWhen: (status) => status === 500 },
      work: () => ({ status: 500, json: {} }),
    });
    await shop.send();
    expect(await shop.send()).toMatchObject({ status: 500, replayed: true });
  });

  test.each([
    ['in one piece', () => ({ body: 'é'.repeat(1024) })],
    ['streamed', () => ({ stream: [Buffer.alloc(1000), Buffer.alloc(1048)] })],
  ])('2 KiB %s with a 1 KiB cap: the whole first answer, then 410', async (_, work) => {
    const shop = await app({ options: { maxResultBytes: 1024 }, work });
    expect((await shop.send()).bytes.length).toBe(2048);
    expect(await shop.send()).toMatchObject({ status: 410, json: { code: 'result-not-kept', firstStatus: 201 } });
    expect(shop.runs).toBe(1);
  });

  test('compression, CORS and sessions are made afresh for the retry', async () => {
    const text = 'a long and repetitive receipt '.repeat(200);
    const shop = await app({
      neighbours: true,
      work: () => ({ headers: { 'content-type': 'text/plain' }, body: text }),
    });
    const first = await shop.send({ headers: { origin: 'https://a.example', 'accept-encoding': 'gzip' } });
    expect(gunzipSync(first.bytes).toString()).toBe(text);
    const plain = await shop.send({ headers: { origin: 'https://b.example', 'accept-encoding': 'identity' } });
    expect(plain).toMatchObject({
      text,
      replayed: true,
      headers: { 'access-control-allow-origin': 'https://b.example' },
    });
    expect(plain.headers['set-cookie']).toHaveLength(1);
    expect(plain.headers['set-cookie']).not.toEqual(first.headers['set-cookie']);
    const zipped = await shop.send({ headers: { 'accept-encoding': 'gzip' } });
    expect([gunzipSync(zipped.bytes).toString(), zipped.replayed, shop.runs]).toEqual([text, true, 1]);
  });

  test('an owner that lost its key sends the stored answer, not its own', async () => {
    const { open, opened } = gate();
    const work = async ({ run }) => {
      if (run === 1) await opened;
      return { headers: { [`x-run-${run}`]: 'yes' }, json: { run } };
    };
    const shop = await app({ work });
    const first = shop.send();
    await shop.untilRuns(1);
    await shop.idempotency.forget({ scope: 'ann', key: 'K' });
    expect((await shop.send()).json).toEqual({ run: 2 });
    open();
    expect(await first).toMatchObject({ json: { run: 2 }, replayed: true, headers: { 'x-run-2': 'yes' } });
    expect((await first).headers['x-run-1']).toBeUndefined();
  });
});
