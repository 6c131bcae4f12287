import { until } from '@onceward/services';
import { describe, expect, test } from 'vitest';
import { EVERY_STORE, onEveryAdapter } from './matrix.js';
import { BYTES, form, gate, multipart } from './support.js';

const many = (count, send) => Promise.all(Array.from({ length: count }, send));

onEveryAdapter(EVERY_STORE, (app, kit) => {
  test('50 duplicates at once, on two servers, run once', async () => {
    const instance = { namespace: `race ${kit.name}` };
    const shops = [await app({ instance }), await app({ instance })];
    const answers = await many(50, (_, index) => shops[index % 2].send());
    expect(shops[0].runs + shops[1].runs).toBe(1);
    expect(answers.filter(({ status, replayed }) => status === 201 && !replayed)).toHaveLength(1);
    expect(answers.filter(({ code, json }) => code !== 'in-progress' && json.run !== 1)).toEqual([]);
  });

  test('recovery points survive a 5xx', async () => {
    let charges = 0;
    const work = async ({ attempt, run }) => {
      const charge = await attempt.step('charge', () => [++charges, attempt.downstreamKey('charge')]);
      return run === 1 ? { status: 502, json: charge } : { json: [charge, attempt.downstreamKey('charge')] };
    };
    const shop = await app({ work });
    const { json: charge } = await shop.send();
    expect((await shop.send({ json: { amount: 99 } })).code).toBe('mismatch');
    expect((await shop.send()).json).toEqual([charge, charge[1]]);
    expect(charges).toBe(1);
  });

  describe('waitMs', () => {
    test('duplicates get the first answer; if that fails, exactly one of them runs', async () => {
      const { open, opened } = gate();
      const work = ({ run }) => (run === 1 ? opened.then(() => ({ status: 500, json: {} })) : undefined);
      const shop = await app({ options: { waitMs: 30_000 }, work });
      const first = shop.send();
      await shop.untilRuns(1);
      const waiters = many(10, () => shop.send());
      await shop.untilConnections(11);
      open();
      expect((await first).status).toBe(500);
      expect((await waiters).map(({ json }) => json)).toEqual(Array(10).fill({ run: 2 }));
    });

    test('a waiter that hangs up is dropped', async () => {
      const { open, opened } = gate();
      let arrivals = 0;
      const options = { waitMs: 30_000, fingerprint: () => ++arrivals && 'same' };
      const shop = await app({ options, work: () => opened.then(() => ({ status: 500, json: {} })) });
      const first = shop.send();
      await shop.untilRuns(1);
      const waiter = shop.start();
      await until(() => arrivals === 2);
      waiter.hangUp();
      await until(() => shop.events.some(({ code }) => code === 'in-progress'));
      open();
      await first;
      expect(shop.runs).toBe(1);
    });
  });

  test("key: 'derived' makes equal requests of one user one, for 10 seconds", async () => {
    const shop = await app({ options: { key: 'derived' } });
    await shop.send({ key: null });
    expect(await shop.send({ key: null })).toMatchObject({ replayed: true });
    expect((await shop.send({ key: null, json: { amount: 11 } })).json).toEqual({ run: 2 });
    expect((await shop.send({ key: null, user: 'bob' })).json).toEqual({ run: 3 });
    expect((await shop.idempotency.inspect({ id: shop.events[0].id })).expiresInMs).toBeLessThanOrEqual(10_000);
    const paying = await app({ options: { key: 'derived' }, work: ({ attempt }) => attempt.downstreamKey('pay') });
    await paying.send();
    expect(paying.errors[0].message).toMatch(/has no downstreamKey/);
  });

  test('a business key belongs to its route', async () => {
    const shop = await app({ options: { key: kit.businessKey ?? ((request) => request.body.orderNo) } });
    const json = { orderNo: 'Nº 7', amount: 10 };
    await shop.send({ key: 'one', json });
    expect((await shop.send({ key: 'two', json })).replayed).toBe(true);
    expect((await shop.send({ json: { ...json, amount: 99 } })).code).toBe('mismatch');
    expect((await shop.send({ json, path: '/refunds' })).json).toEqual({ run: 2 });
    await shop.send({ json, path: '/ORDERS/' });
    expect((await shop.send({ json: {} })).code).toBe('key-missing');
    expect((await shop.send({ json: { orderNo: { $ne: 1 } } })).code).toBe('key-invalid');
    expect(shop.runs).toBe(2);
    expect(await shop.idempotency.forget({ scope: 'ann', key: 'Nº 7', route: 'POST /refunds' })).toBe(true);
  });

  describe("key: 'token'", () => {
    const issue = async (shop, user = 'ann') => (await shop.send({ path: '/token', key: null, user })).json.token;
    const inHeader = (token) => ({ key: null, headers: { 'x-idempotency-token': token } });
    const carriers = {
      header: inHeader,
      form: (token) => form(`amount=10&_idempotency_token=${token}`),
      multipart: (token) =>
        multipart('b', [
          ['file', BYTES, 'a.bin'],
          ['_idempotency_token', token],
        ]),
    };

    test.each(kit.parsers)('a token is spent once, by header or field, with the parser %s', async (parser) => {
      const shop = await app({ parser, options: { key: 'token' } });
      for (const carry of Object.values(carriers)) {
        const request = carry(await issue(shop));
        const answers = await many(5, () => shop.send(request));
        expect(answers.filter(({ status }) => status === 201)).toHaveLength(1);
        expect(await shop.send(request)).toMatchObject({ status: 409, code: 'token-used' });
      }
      expect(shop.runs).toBe(3);
    });

    test('bad tokens are refused and spend nothing', async () => {
      const shop = await app({ options: { key: 'token' } });
      const issued = await shop.send({ path: '/token' });
      expect(issued.headers['cache-control']).toBe('no-store');
      const { token } = issued.json;
      const expired = await shop.idempotency.tokens.issue({ scope: 'ann', ttlMs: 1 });
      await until(async () => !(await shop.idempotency.tokens.check(expired, { scope: 'ann' })));
      expect(await shop.send()).toMatchObject({ status: 400, code: 'token-missing' });
      const twoTokens = { ...carriers.form(token), headers: { ...form('').headers, 'x-idempotency-token': expired } };
      const bad = ['A'.repeat(22), expired, token.repeat(300)].map(inHeader);
      for (const request of [...bad, { ...inHeader(token), user: 'bob' }, twoTokens]) {
        expect(await shop.send(request)).toMatchObject({ status: 409, code: 'token-invalid' });
      }
      expect(await shop.send(inHeader(token))).toMatchObject({ status: 201, json: { run: 1 } });
      expect(JSON.stringify(shop.events)).not.toContain(token);
    });

    test('a token is in progress while it is spent, and good again if the handler fails', async () => {
      const { open, opened } = gate();
      const work = ({ run }) => (run === 1 ? opened.then(() => Promise.reject(new Error('boom'))) : undefined);
      const shop = await app({ options: { key: 'token' }, work });
      const request = inHeader(await issue(shop));
      const first = shop.send(request);
      await shop.untilRuns(1);
      expect((await shop.send({ ...request, json: { amount: 99 } })).code).toBe('in-progress');
      open();
      expect((await first).status).toBe(500);
      expect((await shop.send(request)).status).toBe(201);
      expect((await shop.send({ ...request, json: { amount: 99 } })).code).toBe('token-used');
    });

    test('a token whose handler failed after a recovery point still checks as good', async () => {
      const work = ({ attempt }) => attempt.step('charge', () => ({ status: 500, json: {} }));
      const shop = await app({ options: { key: 'token' }, work });
      const token = await issue(shop);
      expect((await shop.send(inHeader(token))).status).toBe(500);
      expect(await shop.idempotency.tokens.check(token, { scope: 'ann' })).toBe(true);
    });

    test('a form that fails validation can be corrected and sent with the same token', async () => {
      const work = ({ body }) => ({ status: body.item ? 201 : 422, json: { ...body } });
      const shop = await app({ options: { key: 'token', replay: true }, work });
      const token = await issue(shop);
      expect((await shop.send(form(`item=&_idempotency_token=${token}`))).status).toBe(422);
      const { status, json } = await shop.send(form(`item=mug&_idempotency_token=${token}`));
      expect([status, json.item]).toEqual([201, 'mug']);
      // A fetch handler parses the body for itself, so it sees every field.
      expect('_idempotency_token' in json).toBe(kit.parsers.includes('after') && !kit.name.startsWith('Express'));
    });

    test('with `replay`, a spent token gives the first answer to the same request only', async () => {
      const shop = await app({ options: { key: 'token', replay: true } });
      const request = inHeader(await issue(shop));
      await shop.send(request);
      expect(await shop.send(request)).toMatchObject({ replayed: true, json: { run: 1 } });
      expect((await shop.send({ ...request, json: { amount: 99 } })).code).toBe('mismatch');
    });
  });
});
