import { startSentinel, until } from '@onceward/services';
import { redisStore } from '@onceward/store-redis';
import { describe, expect, it } from 'vitest';
import { instanceOn, newCall } from '../../core/test/support/backends.js';
import { countedWork, deferred, retried } from '../../core/test/support/work.js';
import { clientsOf, DRIVERS } from './clients.js';
import { expectOnceThrough } from './load.js';

const on = (client) => instanceOn(redisStore({ client }), { storeTimeoutMs: 2000 });

/** A Sentinel set of the test's own, with a client on each major version of ioredis. */
async function start({ onTestFinished }) {
  const set = await startSentinel();
  const drivers = DRIVERS.map(([, driver]) => clientsOf(driver));
  onTestFinished(() => {
    for (const clients of drivers) clients.disconnect();
    return set.stop();
  });
  const [primary, replica] = set.nodes;
  const sentinel = drivers[0].node(set.sentinels[0], { enableReadyCheck: false });
  return {
    primary,
    replica,
    clients: drivers.map((clients) => clients.sentinel(set)),
    replicaClient: drivers[0].node(replica),
    failOver: () => until(() => sentinel.call('SENTINEL', 'FAILOVER', set.name)),
    promotion: () => until(async () => (await replica.call('ROLE'))[0] === 'master'),
  };
}

// These mostly wait for the sentinels.
describe.concurrent('Sentinel', { timeout: 120_000 }, () => {
  it.for([
    ['killed', ({ primary }) => primary.kill()],
    ['frozen', ({ primary }) => primary.freeze()],
    ['replaced by hand', ({ failOver }) => failOver()],
    [
      'restarted just as its replica is promoted',
      ({ primary, promotion }) => primary.kill().then(promotion).then(primary.start),
    ],
  ])('runs nothing twice under load when the primary is %s', async ([, strike], context) => {
    const set = await start(context);
    await expectOnceThrough(set.clients.map(on), async () => {
      await strike(set);
      await set.promotion();
    });
  });

  it('starts no work on a replaced primary, even in a process that never saw its replica', async (context) => {
    const [{ clients, replicaClient, failOver, promotion }, call, work] = [
      await start(context),
      newCall(),
      countedWork(),
    ];
    await Promise.all(clients.map((client) => client.ping()));
    await failOver().then(promotion);
    await on(replicaClient).run(call, work);
    const retries = clients.map(on).map((idempotency) => retried(() => idempotency.run(call, work)));
    expect(await Promise.all(retries)).toEqual(['run 1', 'run 1']);
  });

  it("keeps an owner's result though a replaced primary shows it another owner", async (context) => {
    const { clients, primary, failOver, promotion } = await start(context);
    const [call, started, ending] = [newCall(), deferred(), deferred()];
    const answer = on(clients[0]).run(call, () => {
      started.resolve();
      return ending.promise;
    });
    await started.promise;
    await failOver().then(promotion);
    const [key] = await primary.call('KEYS', '*');
    await primary.call('SETRANGE', key, 0, 'AnotherOwner');
    ending.resolve('first');
    expect(await answer).toBe('first');
    expect(await retried(() => on(clients[1]).run(call, () => 'second'))).toBe('first');
  });

  it('goes on with the primary alone when the sentinels agree that its replica is dead', async (context) => {
    const { clients, replica } = await start(context);
    await replica.kill();
    for (const idempotency of clients.map(on)) {
      expect(await retried(() => idempotency.run(newCall(), () => 'ran'))).toBe('ran');
    }
  });
});
