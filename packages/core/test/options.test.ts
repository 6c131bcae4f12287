import { createIdempotency, IdempotencyError } from '@onceward/core';
import { memoryStore } from '@onceward/store-memory';
import { describe, expect, it, vi } from 'vitest';
import { newCall } from './support/backends.js';
import { countedWork, refusal, watched } from './support/work.js';

const store = memoryStore();
const refused = (message) => expect.objectContaining(refusal('invalid-setup', message));
const NOT_A_COUNT = [-1, 1.5, Number.NaN, Number.POSITIVE_INFINITY, '1000', null, 10n];
const BAD_TERMS = {
  leaseMs: [0, 2 ** 31, ...NOT_A_COUNT],
  ttlMs: [0, 1e15, ...NOT_A_COUNT],
  waitMs: [2 ** 31, ...NOT_A_COUNT],
  maxResultBytes: [0, 2 ** 31, ...NOT_A_COUNT],
  afterCrash: ['Hold', true],
};
const BAD_OPTIONS = {
  ...BAD_TERMS,
  store: [undefined, null, {}, memoryStore, Promise.resolve(store)],
  cache: [{}, memoryStore, store],
  fallback: [true, store],
  namespace: ['', 7],
  storeTimeoutMs: [0, ...NOT_A_COUNT],
  encryption: ['secret', {}, { keys: [] }, { keys: ['short'] }, { keys: [Buffer.alloc(16)] }],
  onEvent: ['log'],
  meterProvider: [{}],
};

describe('createIdempotency', () => {
  it.each(Object.entries(BAD_OPTIONS))('refuses a wrong %s, by name', (name, values) => {
    for (const value of values) {
      expect(() => createIdempotency({ store, [name]: value })).toThrow(refused(new RegExp(`"${name}".* (must|is)`)));
    }
  });

  it('refuses an unknown option or none at all, and lists the known ones', () => {
    expect(() => createIdempotency({ store, ttl: 5 })).toThrow(refused(/unknown option "ttl".*ttlMs/));
    expect(() => createIdempotency()).toThrow(refused(/store, namespace/));
  });

  it('keeps a rejected secret out of the message', () => {
    const keys = ['correct horse battery staple'];
    for (const encryption of [{ keys }, keys, keys[0]]) {
      expect(() => createIdempotency({ store, encryption })).toThrow(refused(/^(?!.*horse)/s));
    }
  });

  it('takes undefined for the default', async () => {
    const idempotency = createIdempotency({ store, ttlMs: undefined, cache: undefined, namespace: undefined });
    const call = newCall();
    await idempotency.run({ ...call, ttlMs: undefined }, () => 1);
    expect((await idempotency.inspect(call)).expiresInMs).toBeCloseTo(86_400_000, -6);
  });
});

describe('a call with bad input', () => {
  const cycle = {};
  cycle.self = cycle;
  const deep = JSON.parse(`${'['.repeat(100_000)}${']'.repeat(100_000)}`);
  class Hidden {
    #amount = 1;
    amount = () => this.#amount;
  }
  const each = (name, values, code, message) => values.map((value) => [name, code, { [name]: value }, message]);

  it.each([
    ...each('key', [undefined, null, ''], 'key-missing'),
    ...each('key', [{}, ['a'], true, Number.NaN, Symbol('k'), 'k'.repeat(1025)], 'key-invalid'),
    ...each('name', [undefined, '', 1], 'invalid-setup', /"name"/),
    ...each('scope', [undefined, null, '', {}, Number.NaN, Promise.resolve(1)], 'invalid-setup', /"scope"/),
    ...each('payload', [cycle, deep], 'request-too-large', /nested/),
    ...each('payload', [() => 1, { a: Symbol('a') }, new Hidden(), new WeakMap()], 'invalid-setup', /plain data/),
    ...each('paylod', [1], 'invalid-setup', /unknown option "paylod"/),
    ...Object.entries(BAD_TERMS).flatMap(([name, [value]]) => each(name, [value], 'invalid-setup', new RegExp(name))),
  ])('in %s gets %s each time, with no run and no write (%#)', async (_, code, given, message) => {
    const [watcher, work, call] = [watched(store), vi.fn(), newCall(given)];
    const idempotency = createIdempotency({ store: watcher });
    await expect(idempotency.run(call, work)).rejects.toMatchObject(refusal(code, message));
    await expect(idempotency.run(call, work)).rejects.toBeInstanceOf(IdempotencyError);
    expect([work.mock.calls, watcher.batches]).toEqual([[], []]);
  });

  it('in place of options or work leaves the key free', async () => {
    const [idempotency, call] = [createIdempotency({ store }), newCall()];
    await expect(idempotency.run('key', () => 1)).rejects.toMatchObject(refusal('invalid-setup', /object of options/));
    await expect(idempotency.run(call, Promise.resolve())).rejects.toMatchObject(refusal('invalid-setup', /function/));
    expect(await idempotency.run(call, countedWork())).toBe('run 1');
  });

  it.each([{}, { key: 'k' }, { id: 'short' }, { name: 'n', key: 'k', payload: 1 }, { token: 't' }, undefined])(
    'to inspect or forget, %j, is refused',
    async (locator) => {
      const idempotency = createIdempotency({ store });
      await expect(idempotency.inspect(locator)).rejects.toBeInstanceOf(IdempotencyError);
      await expect(idempotency.forget(locator)).rejects.toBeInstanceOf(IdempotencyError);
    },
  );
});
