import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { describe, expect, test } from 'vitest';
import { onEveryAdapter } from './matrix.js';
import { gate } from './support.js';

class Reader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
}

onEveryAdapter(['memory'], (app) => {
  describe.each([false, true])('app-wide: %s', (appWide) => {
    test('each user has their own keys, and signs in before any replay', async () => {
      const shop = await app({ appWide });
      expect((await shop.send({ user: 'ann' })).json).toEqual({ run: 1 });
      expect((await shop.send({ user: 'bob' })).json).toEqual({ run: 2 });
      expect(await shop.send({ user: 'ann' })).toMatchObject({ replayed: true, json: { run: 1 } });
      expect(await shop.send({ user: 'bob' })).toMatchObject({ replayed: true, json: { run: 2 } });
      expect(await shop.send({ user: null })).toMatchObject({ status: 401, replayed: false });
      expect((await shop.send({ key: 'another' })).json).toEqual({ run: 3 });
    });

    test('other methods pass through, unless `methods` names them', async () => {
      const remove = { method: 'DELETE', body: '', headers: { 'content-type': null } };
      const open = await app({ appWide, parser: 'none' });
      await open.send(remove);
      expect((await open.send(remove)).json).toEqual({ run: 2 });
      const guarded = await app({ appWide, parser: 'none', options: { methods: ['delete'] } });
      await guarded.send(remove);
      expect((await guarded.send(remove)).replayed).toBe(true);
    });
  });

  test('no text makes two identities meet', async () => {
    const shop = await app();
    await shop.send({ user: 'a:b', key: 'c' });
    expect((await shop.send({ user: 'a', key: 'b:c' })).json).toEqual({ run: 2 });
  });

  test("scope: 'shared' shares keys between callers", async () => {
    const shop = await app({ options: { scope: 'shared' } });
    await shop.send({ user: 'ann' });
    expect((await shop.send({ user: 'bob' })).replayed).toBe(true);
  });

  test.each([undefined, null, '', {}, Number.NaN, true])('a scope of %j is a set-up error', async (id) => {
    const shop = await app({ options: { scope: async () => id } });
    expect((await shop.send()).status).toBe(500);
    expect(shop.errors).toMatchObject([{ code: 'invalid-setup', message: expect.stringContaining('"scope"') }]);
    expect(shop.runs).toBe(0);
  });

  test.each([
    ['quoted', { key: '"K"' }],
    ['quoted, with a parameter', { key: '"K";v=1' }],
    ['in the other header', { key: null, headers: { 'X-IDEMPOTENCY-KEY': 'K' } }],
    ['in both headers', { headers: { 'x-idempotency-key': '"K"' } }],
    ['twice', { key: ['K', 'K'] }],
  ])('the key may come %s', async (_, request) => {
    const shop = await app({ work: ({ attempt }) => ({ json: { key: attempt.key, number: attempt.number } }) });
    expect((await shop.send(request)).json).toEqual({ key: 'K', number: 1 });
    expect((await shop.send()).replayed).toBe(true);
  });

  test.each([
    ['none', { key: null }, 'key-missing'],
    ['empty', { key: '' }, 'key-invalid'],
    ['empty and quoted', { key: '""' }, 'key-invalid'],
    ['too long', { key: 'k'.repeat(256) }, 'key-invalid'],
    ['not ASCII', { key: 'clé' }, 'key-invalid'],
    ['half quoted', { key: '"K' }, 'key-invalid'],
    ['two in one header', { key: ['K', 'L'] }, 'key-invalid'],
    ['two in two headers', { headers: { 'x-idempotency-key': 'L' } }, 'key-invalid'],
  ])('a key that is %s is refused', async (_, request, code) => {
    const shop = await app();
    expect(await shop.send(request)).toMatchObject({
      status: 400,
      headers: { 'content-type': expect.stringMatching(/^application\/problem\+json/) },
      json: { code, status: 400, detail: expect.stringContaining('Send') },
    });
    expect(await shop.send({ key: 'k'.repeat(255) })).toMatchObject({ json: { run: 1 } });
  });

  test('required: false lets only keyless requests through', async () => {
    const shop = await app({ options: { required: false, headers: ['Request-Key'] } });
    await shop.send();
    expect((await shop.send()).json).toEqual({ run: 2 });
    await shop.send({ headers: { 'request-key': 'K' } });
    expect(await shop.send({ headers: { 'request-key': 'K' } })).toMatchObject({ replayed: true, json: { run: 3 } });
  });

  test('an app can reshape refusals', async () => {
    const formatRefusal = ({ code }) => ({ status: 418, headers: { 'X-Why': code }, body: { error: code } });
    const shop = await app({ options: { formatRefusal } });
    expect(await shop.send({ key: null })).toMatchObject({
      status: 418,
      headers: { 'x-why': 'key-missing' },
      json: { error: 'key-missing' },
    });
  });

  test.each([
    [{ scope: undefined }, /"scope" is required/],
    [{ leaseMs: '5' }, /"leaseMs" must be a whole number/],
    [{ ttl: 5 }, /unknown option "ttl".*ttlMs/],
    [{ key: 'derived', scope: 'shared' }, /needs a real "scope"/],
    [{ replay: true }, /"replay" needs key: 'token'/],
  ])('the options %j are refused at construction', async (options, message) => {
    await expect(app({ options })).rejects.toThrow(message);
  });

  test('inspect and forget find a record by its scope and key', async () => {
    const shop = await app();
    await shop.send();
    expect(await shop.idempotency.inspect({ scope: 'ann', key: 'K' })).toMatchObject({
      state: 'completed',
      result: { status: 201, body: '{"run":1}' },
    });
    expect(await shop.idempotency.forget({ id: shop.events[0].id })).toBe(true);
    expect((await shop.send()).json).toEqual({ run: 2 });
  });

  test('each request is counted once, by its outcome', async () => {
    const reader = new Reader();
    const { open, opened } = gate();
    const shop = await app({
      instance: { meterProvider: new MeterProvider({ readers: [reader] }) },
      work: () => opened,
    });
    const first = shop.send();
    await shop.untilRuns(1);
    await shop.send();
    open();
    await first;
    for (const request of [{}, {}, { key: null }, { json: {} }]) await shop.send(request);
    const { metrics } = (await reader.collect()).resourceMetrics.scopeMetrics[0];
    const counts = metrics.flatMap(({ descriptor, dataPoints }) =>
      dataPoints.map(({ attributes, value }) => [[descriptor.name, ...Object.values(attributes)].join(' '), value]),
    );
    expect(Object.fromEntries(counts)).toEqual({
      'idempotency.requests.generated': 1,
      'idempotency.requests.replayed': 2,
      'idempotency.requests.rejected in-progress': 1,
      'idempotency.requests.rejected key-missing': 1,
      'idempotency.requests.rejected mismatch': 1,
      'idempotency.requests.in_flight': 0,
    });
  });
});
