import { startRedis, until } from '@onceward/services';
import { redisStore } from '@onceward/store-redis';
import { afterEach, describe, expect, it, onTestFinished } from 'vitest';
import { instanceOn, newCall } from '../../core/test/support/backends.js';
import { answerOf, beginRun, countedWork, failing, refusal, retried } from '../../core/test/support/work.js';
import { callsOf, clientsOf } from './clients.js';

const clients = clientsOf();
afterEach(clients.disconnect);

describe('a primary with a replica', () => {
  async function startPair(options = {}) {
    const primary = await startRedis();
    const replica = await startRedis({ args: ['--replicaof', '127.0.0.1', String(primary.port)] });
    onTestFinished(() => Promise.all([primary.stop(), replica.stop()]));
    await until(() =>
      primary.call('INCR', 'probe').then(async (value) => Number(await replica.call('GET', 'probe')) === value),
    );
    const on = (server, timeout = 1200) =>
      instanceOn(redisStore({ client: clients.node(server), ...options }), {
        storeTimeoutMs: timeout,
        leaseMs: 3_600_000,
      });
    const idempotency = on(primary);
    await retried(() => idempotency.run(newCall(), () => 1));
    return { primary, replica, idempotency, on };
  }

  it('waits once for each batch of claims or results, and not for replays', async () => {
    const { primary, replica, on } = await startPair();
    const [idempotency, calls] = [on(primary, 30_000), Array.from({ length: 20 }, () => newCall())];
    await primary.call('CONFIG', 'RESETSTAT');
    await Promise.all(calls.map((call) => idempotency.run(call, () => 'first')));
    await Promise.all(calls.map((call) => idempotency.run(call, failing)));
    expect(await callsOf(primary, 'wait')).toBe(2);
    await expect(on(replica).run(newCall(), failing)).rejects.toMatchObject(
      refusal('store-unavailable', /READONLY|read.only/),
    );
    expect(await on(replica).run(calls[0], failing)).toBe('first');
  });

  it('goes on alone when the replica is dead', async () => {
    const { replica, idempotency } = await startPair();
    await replica.kill();
    expect(await retried(() => idempotency.run(newCall(), () => 'ran'))).toBe('ran');
  });

  it('waits for a replica that has come back, from its first moment', async () => {
    const { primary, replica, on } = await startPair();
    const idempotency = on(primary, 30_000);
    await idempotency.run(newCall(), () => 1);
    await replica.kill();
    await retried(() => idempotency.run(newCall(), () => 1));
    await replica.start();
    // Each call refreshes a stale view of the primary, so the last one leaves a fresh view with no replica in it.
    while (!/state=online/.test(await primary.call('INFO', 'replication'))) await idempotency.run(newCall(), () => 1);
    await primary.call('CONFIG', 'RESETSTAT');
    await idempotency.run(newCall(), () => 1);
    expect(await callsOf(primary, 'wait')).toBe(2);
  });

  it('starts no work while the replica is frozen, still replays, and leaves no claim behind', async () => {
    const [{ replica, idempotency }, slow, call, work] = [await startPair(), newCall(), newCall(), countedWork()];
    const running = await beginRun(idempotency, slow);
    replica.freeze();
    await expect(idempotency.run(call, work)).rejects.toMatchObject(refusal('store-unavailable'));
    expect([await running.finish('slow'), await idempotency.run(slow, failing)]).toEqual(['slow', 'slow']);
    replica.thaw();
    expect(await retried(() => idempotency.run(call, work))).toBe('run 1');
  });

  it('does not wait with waitForReplica: false', async () => {
    const { primary, replica, idempotency } = await startPair({ waitForReplica: false });
    replica.freeze();
    expect([await idempotency.run(newCall(), () => 'ran'), await callsOf(primary, 'wait')]).toEqual(['ran', 0]);
  });

  it('starts no work once the replica has been promoted in its place', async () => {
    const [{ replica, idempotency, on }, call, work] = [await startPair(), newCall(), countedWork()];
    await replica.call('REPLICAOF', 'NO', 'ONE');
    expect(await on(replica).run(call, work)).toBe('run 1');
    for (const next of [call, newCall()]) expect(await answerOf(idempotency.run(next, work))).toBe('store-unavailable');
  });
});
