import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  freePort,
  startCluster,
  startPgBouncer,
  startPostgres,
  startProcess,
  startRedis,
  startSentinel,
  until,
} from '@onceward/services';
import { Cluster, Redis } from 'ioredis';
import pg from 'pg';
import { expect, onTestFinished, test } from 'vitest';

async function stopped<T extends { stop(): Promise<void> }>(starting: Promise<T>) {
  const service = await starting;
  onTestFinished(() => service.stop());
  return service;
}

async function query(url: string, sql: string) {
  const client = new pg.Client(url);
  await client.connect();
  return (await client.query(sql).finally(() => client.end())).rows;
}

function listens(port: number) {
  const socket = connect(port, '127.0.0.1');
  return once(socket, 'connect')
    .then(Boolean, () => false)
    .finally(() => socket.destroy());
}

test.each([
  ['redis-server', true, 'v'],
  ['redis-server', false, null],
  ['valkey-server', true, 'v'],
] as const)('%s with durable: %s holds %s after a kill', async (program, durable, kept) => {
  const redis = await stopped(startRedis({ program, durable }));
  await redis.call('SET', 'k', 'v');
  await redis.kill();
  await expect(redis.call('PING')).rejects.toThrow();
  await redis.start();
  expect(await redis.call('GET', 'k')).toBe(kept);
});

test('a server that cannot start says why', async () => {
  await expect(startRedis({ args: ['--no-such-setting', '1'] })).rejects.toThrow(/no-such-setting/);
});

test('a cluster keeps its keys through resharding and a failover', async () => {
  const cluster = await stopped(startCluster({ replicas: 1 }));
  const [from, to, third, , replicaOfTo] = cluster.nodes;
  const client = new Cluster(cluster.seeds);
  await client.set('b', 'v');
  client.disconnect();
  await cluster.moveSlots({ from, to, slots: [await from.call<number>('CLUSTER', 'KEYSLOT', 'b')] });
  await cluster.moveSlots({ from, to, slots: 10 });
  expect(await to.call('GET', 'b')).toBe('v');
  await until(async () => (await replicaOfTo.call<number>('DBSIZE')) === 1);
  await to.kill();
  expect(await cluster.primaries()).toEqual([from, third, replicaOfTo]);
  expect(await until(() => replicaOfTo.call('GET', 'b'))).toBe('v');
});

test('sentinels promote the replica', async () => {
  const { sentinels, name, nodes, primary } = await stopped(startSentinel());
  const client = new Redis({ sentinels, name });
  await client.set('k', 'v');
  expect(await client.wait(1, 0)).toBe(1);
  client.disconnect();
  await (await primary()).kill();
  expect(await primary()).toBe(nodes[1]);
  expect(await nodes[1].call('GET', 'k')).toBe('v');
});

test('Postgres keeps a commit through a kill, and a freeze reaches open connections', async () => {
  const postgres = await stopped(startPostgres());
  const client = new pg.Client(postgres.url).on('error', () => {});
  await client.connect();
  postgres.freeze();
  const created = client.query('CREATE TABLE kept AS SELECT 1 AS n');
  expect(await Promise.race([created, sleep(300, 'no answer')])).toBe('no answer');
  postgres.thaw();
  await created;
  await postgres.kill();
  await postgres.start();
  const bouncer = await stopped(startPgBouncer(postgres));
  expect(await query(bouncer.url, "SELECT n, current_setting('fsync') AS fsync FROM kept")).toEqual([
    { n: 1, fsync: 'on' },
  ]);
});

test('frozen servers and their data go when their owner is killed', async () => {
  const owner = await startProcess<{ ports: number[]; dirs: string[] }>(new URL('owner.mjs', import.meta.url));
  const { ports, dirs } = owner.ready;
  expect(dirs.filter(existsSync)).toHaveLength(2);
  expect(await Promise.all(ports.map(listens))).toEqual([true, true]);
  owner.child.kill('SIGKILL');
  await until(() => !dirs.some(existsSync));
  for (const port of ports) await until(async () => !(await listens(port)));
});

test('a child that ends before it is ready is an error', async () => {
  await expect(startProcess('missing.mjs', {}, ['--eval', 'process.exit(3)'])).rejects.toThrow(/before it was ready/);
});

test('a port is handed out once', async () => {
  expect(new Set(await Promise.all(Array.from({ length: 600 }, freePort))).size).toBe(600);
});
