import { randomBytes } from 'node:crypto';
import { until } from '@onceward/services';
import { expect, it } from 'vitest';
import { ALL, instanceOn, onStores } from './support/backends.js';
import { refusal, watched } from './support/work.js';

const ann = { scope: 'ann' };

onStores(ALL, (backend) => {
  it('issues 128 bits that can be checked freely and spent once', async () => {
    const { tokens } = backend.instance();
    const token = await tokens.issue(ann);
    expect(Buffer.from(token, 'base64url')).toHaveLength(16);
    expect([await tokens.check(token, ann), await tokens.check(token, ann)]).toEqual([true, true]);
    const wins = await Promise.all(Array.from({ length: 100 }, () => backend.instance().tokens.consume(token, ann)));
    expect(wins.filter(Boolean)).toHaveLength(1);
    expect([await tokens.check(token, ann), await tokens.consume(token, ann)]).toEqual([false, false]);
  });

  it("refuses a forged, oversized or another's token, and writes nothing", async () => {
    const token = await backend.instance().tokens.issue(ann);
    const store = watched(backend.store);
    const { tokens } = instanceOn(store);
    const forged = randomBytes(16).toString('base64url');
    for (const wrong of [forged, `${token}A`, `${token}\n`, token.repeat(100_000), '', undefined, [token], { token }]) {
      expect([await tokens.check(wrong, ann), await tokens.consume(wrong, ann)]).toEqual([false, false]);
    }
    for (const scope of ['bob', 'Ann', 'shared']) expect(await tokens.consume(token, { scope })).toBe(false);
    expect(await instanceOn(store, { namespace: 'other' }).tokens.consume(token, ann)).toBe(false);
    expect(store.batches.flat().filter(({ kind }) => kind !== 'read')).toEqual([]);
    expect(await tokens.consume(token, ann)).toBe(true);
  });

  it('refuses an expired token', async () => {
    const { tokens } = backend.instance();
    const token = await tokens.issue({ ...ann, ttlMs: 20 });
    await until(async () => !(await tokens.check(token, ann)));
    expect(await tokens.consume(token, ann)).toBe(false);
  });

  it('keeps a token spent for all its life, however short the ttlMs of results', async () => {
    const idempotency = backend.instance({ ttlMs: 1, leaseMs: 1 });
    const token = await idempotency.tokens.issue(ann);
    await idempotency.tokens.consume(token, ann);
    expect((await idempotency.inspect({ token, ...ann })).expiresInMs).toBeGreaterThan(540_000);
  });

  it('stores only a hash, for 10 minutes, and takes one round trip to issue and two to consume', async () => {
    const store = watched(backend.store);
    // Batched, as a networked store is, so that operations that travel together count once.
    const { tokens } = instanceOn({ batching: { size: 8, parallel: 1 }, ...store });
    const token = await tokens.issue(ann);
    expect(store.batches).toMatchObject([[{ next: { ttlMs: 600_000 } }]]);
    await tokens.consume(token, ann);
    expect(store.batches).toHaveLength(3);
    expect(JSON.stringify(store.batches)).not.toContain(token);
  });

  it('needs a scope', async () => {
    const { tokens } = backend.instance();
    for (const options of [undefined, {}, { scope: '' }, { scope: { id: 1 } }, { ...ann, ttlMs: 0 }]) {
      for (const call of [
        () => tokens.issue(options),
        () => tokens.check('t', options),
        () => tokens.consume('t', options),
      ]) {
        await expect(call()).rejects.toMatchObject(refusal('invalid-setup', /scope|ttlMs/));
      }
    }
  });
});
