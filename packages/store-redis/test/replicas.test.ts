import { startRedis, startSentinel, until } from '@onceward/services';
import { redisStore } from '@onceward/store-redis';
import { afterEach, describe, expect, it, onTestFinished } from 'vitest';
import { instanceOn, newCall } from '../../core/test/support/backends.js';
import { answerOf, beginRun, countedWork, failing, refusal, retried } from '../../core/test/support/work.js';
import { callsOf, clientsOf, DRIVERS } from './clients.js';
import { expectOnceThrough } from './load.js';

const drivers = DRIVERS.map(([, driver]) => clientsOf(driver));
afterEach(() => {
  for (const clients of drivers) clients.disconnect();
});

function failOver({ sentinels, name }) {
  const sentinel = drivers[0].node(sentinels[0], { enableReadyCheck: false });
  return until(() => sentinel.call('SENTINEL', 'FAILOVER', name));
}

describe('a primary with a replica', () => {
  async function startPair(options = {}) {
    const primary = await startRedis();
    const replica = await startRedis({ args: ['--replicaof', '127.0.0.1', String(primary.port)] });
    onTestFinished(() => Promise.all([primary.stop(), replica.stop()]));
    await until(() =>
      primary.call('INCR', 'probe').then(async (value) => Number(await replica.call('GET', 'probe')) === value),
    );
    const on = (server, timeout = 1200) =>
      instanceOn(redisStore({ client: drivers[0].node(server), ...options }), {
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

// One process on each major version of ioredis.
describe('a Sentinel failover under load runs nothing twice', () => {
  it.each([
    ['killed', (primary) => primary.kill()],
    ['frozen', (primary) => primary.freeze()],
    ['replaced by hand', (_, set) => failOver(set)],
    [
      'restarted just as its replica is promoted',
      async (primary, { nodes }) => {
        await primary.kill();
        await until(async () => (await nodes[1].call('ROLE'))[0] === 'master');
        await primary.start();
      },
    ],
  ])('when the primary is %s', async (_, strike) => {
    const set = await startSentinel();
    onTestFinished(set.stop);
    const instances = drivers.map((clients) =>
      instanceOn(redisStore({ client: clients.sentinel(set) }), { storeTimeoutMs: 1000 }),
    );
    const before = await set.primary();
    await expectOnceThrough(instances, async () => {
      await strike(before, set);
      await until(async () => (await set.nodes[1].call('ROLE'))[0] === 'master');
    });
    expect(await set.primary()).not.toBe(before);
  });
});

describe('a Sentinel primary with no replica in sync', () => {
  async function start() {
    const set = await startSentinel();
    onTestFinished(set.stop);
    return { set, on: (client) => instanceOn(redisStore({ client }), { storeTimeoutMs: 4000 }) };
  }

  it('starts no work once it is replaced, even for a process that never saw its replica', async () => {
    const [{ set, on }, call, work] = [await start(), newCall(), countedWork()];
    const stale = drivers.map((clients) => clients.sentinel(set));
    await Promise.all(stale.map((client) => client.ping()));
    await failOver(set);
    await until(async () => (await set.nodes[1].call('ROLE'))[0] === 'master');
    await on(drivers[0].node(set.nodes[1])).run(call, work);
    const retries = stale.map(on).map((idempotency) => retried(() => idempotency.run(call, work)));
    expect(await Promise.all(retries)).toEqual(['run 1', 'run 1']);
  });

  it('goes on alone when the sentinels agree that its replica is dead', async () => {
    const { set, on } = await start();
    await set.nodes[1].kill();
    for (const idempotency of drivers.map((clients) => on(clients.sentinel(set)))) {
      expect(await retried(() => idempotency.run(newCall(), () => 'ran'))).toBe('ran');
    }
  });
});
