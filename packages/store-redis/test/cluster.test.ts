import { startCluster, until } from '@onceward/services';
import { redisStore } from '@onceward/store-redis';
import { afterAll, afterEach, describe, expect, it } from 'vitest';
import { instanceOn, newCall } from '../../core/test/support/backends.js';
import { answerOf, countedWork, failing } from '../../core/test/support/work.js';
import { callsOf, clientsOf, DRIVERS } from './clients.js';
import { expectOnceThrough } from './load.js';

const cluster = await startCluster({ replicas: 1 });
const drivers = DRIVERS.map(([, driver]) => clientsOf(driver));
afterAll(cluster.stop);
afterEach(() => {
  for (const clients of drivers) clients.disconnect();
});

const onPrimaries = async (look) => Promise.all((await cluster.primaries()).map(look));
const open = (clients, clientOptions = {}, options = {}) =>
  instanceOn(redisStore({ client: clients.cluster(cluster, clientOptions) }), options);
const runAll = (idempotency, calls, work) => Promise.all(calls.map((call) => answerOf(idempotency.run(call, work))));
const newCalls = (length) => Array.from({ length }, () => newCall());

describe.each(DRIVERS.map(([name], index) => [name, drivers[index]]))('%s', (_, clients) => {
  it.each([
    {},
    { keyPrefix: 'app:' },
    { redisOptions: { keyPrefix: 'app:' } },
    { enableAutoPipelining: true, scaleReads: 'slave', lazyConnect: true },
  ])('spreads keys over all nodes, each sent straight to its own, with one wait for a batch: %j', async (options) => {
    const idempotency = open(clients, options);
    await idempotency.run(newCall(), () => 1);
    await onPrimaries((node) => node.call('FLUSHALL').then(() => node.call('CONFIG', 'RESETSTAT')));
    expect(new Set(await runAll(idempotency, newCalls(60), () => 'ran'))).toEqual(new Set(['ran']));
    const prefix = JSON.stringify(options).includes('app:') ? 'app:ow:*' : 'ow:*';
    const counts = await onPrimaries(async (node) => (await node.call('KEYS', prefix)).length);
    expect([Math.min(...counts) > 0, counts[0] + counts[1] + counts[2]]).toEqual([true, 60]);
    expect(Math.max(...(await onPrimaries((node) => callsOf(node, 'wait'))))).toBeLessThanOrEqual(4);
    expect((await onPrimaries((node) => node.call('INFO', 'errorstats'))).join()).not.toContain('MOVED');
  });

  it('goes on after the script was flushed', async () => {
    const [idempotency, calls] = [open(clients), newCalls(30)];
    await runAll(idempotency, calls, () => 'first');
    await onPrimaries((node) => node.call('SCRIPT', 'FLUSH'));
    expect(new Set(await runAll(idempotency, calls, failing))).toEqual(new Set(['first']));
  });

  it('refuses the keys of a node that evicts', async () => {
    const [node] = await cluster.primaries();
    await node.call('CONFIG', 'SET', 'maxmemory-policy', 'allkeys-lru');
    const answers = await runAll(open(clients), newCalls(60), () => 'ran');
    await node.call('CONFIG', 'SET', 'maxmemory-policy', 'noeviction');
    expect(new Set(answers)).toEqual(new Set(['ran', 'invalid-setup']));
  });

  it('follows a slot that is half moved', async () => {
    const [keyPrefix, done, fresh, work] = [`{${newCall().key}}`, newCalls(10), newCalls(10), countedWork()];
    const idempotency = open(clients, { keyPrefix });
    const first = await runAll(idempotency, done, work);
    const primaries = await cluster.primaries();
    const slot = await primaries[0].call('CLUSTER', 'KEYSLOT', keyPrefix);
    const from =
      primaries[
        (await onPrimaries((node) => node.call('CLUSTER', 'COUNTKEYSINSLOT', slot))).findIndex((count) => count >= 10)
      ];
    const to = primaries.find((node) => node !== from);
    await to.call('CLUSTER', 'SETSLOT', slot, 'IMPORTING', await from.call('CLUSTER', 'MYID'));
    await from.call('CLUSTER', 'SETSLOT', slot, 'MIGRATING', await to.call('CLUSTER', 'MYID'));
    await from.call(
      'MIGRATE',
      '127.0.0.1',
      to.port,
      '',
      0,
      3000,
      'KEYS',
      ...(await from.call('CLUSTER', 'GETKEYSINSLOT', slot, 5)),
    );
    await to.call('SCRIPT', 'FLUSH');
    const during = await runAll(idempotency, [...done, ...fresh], work);
    await cluster.moveSlots({ from, to, slots: [slot] });
    expect([during.slice(0, 10), work.mock.calls.length]).toEqual([first, 20]);
    expect(await runAll(idempotency, [...done, ...fresh], failing)).toEqual(during);
  });
});

// One process on each major version of ioredis.
describe('under load, nothing runs twice', () => {
  it('and nothing is refused while slots move', async () => {
    const [from, to] = await cluster.primaries();
    const instances = drivers.map((clients) => open(clients));
    await expectOnceThrough(
      instances,
      () => cluster.moveSlots({ from, to, slots: 800 }),
      (call) => call(),
    );
  });

  it.each([
    ['replaced by hand', 0, (_, replica) => replica.call('CLUSTER', 'FAILOVER')],
    ['killed', 1, (primary) => primary.kill()],
    ['frozen', 2, (primary) => primary.freeze()],
  ])('when a primary is %s', async (_, index, strike) => {
    const [primary, replica] = [cluster.nodes[index], cluster.nodes[index + 3]];
    const instances = drivers.map((clients) => open(clients, {}, { storeTimeoutMs: 1000 }));
    await expectOnceThrough(instances, async () => {
      await strike(primary, replica);
      await until(async () => (await replica.call('ROLE'))[0] === 'master');
    });
  });
});
