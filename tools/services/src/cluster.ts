import type { Redis } from 'ioredis';
import { freePort, LOOPBACK } from './ports.js';
import {
  allAgree,
  type RedisOptions,
  type RedisServer,
  replicasInSync,
  startDataNode,
  withConnection,
} from './redis.js';
import { stopAll } from './server.js';
import { until } from './until.js';

export interface ClusterOptions extends RedisOptions {
  /** For each of the three primaries. Default 0. */
  replicas?: 0 | 1;
}

export interface SlotMove {
  from: RedisServer;
  to: RedisServer;
  /** How many of `from`'s slots to move, lowest first, or which. */
  slots: number | number[];
}

export interface RedisCluster {
  /** The first three begin as primaries; `nodes[i + 3]` begins as the replica of `nodes[i]`. */
  nodes: RedisServer[];
  /** For `new Cluster(seeds)`. */
  seeds: { host: string; port: number }[];
  /** The nodes that serve slots now. During a failover it waits until all of them answer as primaries. */
  primaries(): Promise<RedisServer[]>;
  /** Moves slots and their keys while the cluster serves, so that clients meet ASK, TRYAGAIN and MOVED. */
  moveSlots(move: SlotMove): Promise<void>;
  stop(): Promise<void>;
}

type SlotRange = [first: number, last: number, primary: [host: string, port: number], ...replicas: unknown[]];

const FIRST_RANGES = [
  [0, 5460],
  [5461, 10922],
  [10923, 16383],
];

const slotRanges = (node: RedisServer): Promise<SlotRange[]> => node.call('CLUSTER', 'SLOTS');
const idOf = (node: RedisServer): Promise<string> => node.call('CLUSTER', 'MYID');

async function slotsOf(node: RedisServer): Promise<number[]> {
  return (await slotRanges(node))
    .filter(([, , [, port]]) => port === node.port)
    .flatMap(([first, last]) => Array.from({ length: last - first + 1 }, (_, offset) => first + offset));
}

async function migrateKeys(source: Redis, slot: number, port: number): Promise<void> {
  for (;;) {
    const keys = (await source.callBuffer('CLUSTER', 'GETKEYSINSLOT', slot, 100)) as Buffer[];
    if (keys.length === 0) return;
    await source.call('MIGRATE', LOOPBACK, port, '', 0, 3000, 'KEYS', ...keys);
  }
}

async function moveSlots({ from, to, slots }: SlotMove): Promise<void> {
  const chosen = Array.isArray(slots) ? slots : (await slotsOf(from)).slice(0, slots);
  const [fromId, toId] = await Promise.all([idOf(from), idOf(to)]);
  await withConnection(from.port, (source) =>
    withConnection(to.port, async (target) => {
      for (const slot of chosen) {
        await target.cluster('SETSLOT', slot, 'IMPORTING', fromId);
        await source.cluster('SETSLOT', slot, 'MIGRATING', toId);
        await migrateKeys(source, slot, to.port);
        await target.cluster('SETSLOT', slot, 'NODE', toId);
        await source.cluster('SETSLOT', slot, 'NODE', toId);
      }
    }),
  );
}

async function primariesOf(nodes: RedisServer[]): Promise<RedisServer[] | undefined> {
  const ranges = await Promise.any(nodes.map(slotRanges));
  const primaries = nodes.filter((node) => ranges.some(([, , [, port]]) => port === node.port));
  const roles = await Promise.all(primaries.map((node) => node.call<[string]>('ROLE')));
  return roles.every(([role]) => role === 'master') ? primaries : undefined;
}

/** A Redis Cluster of three primaries. It resolves once every node knows every other and replicas are in sync. */
export async function startCluster({ replicas = 0, ...options }: ClusterOptions = {}): Promise<RedisCluster> {
  const config = ['cluster-enabled yes', 'cluster-node-timeout 2000', 'cluster-replica-validity-factor 0'];
  const busPorts = await Promise.all(Array.from({ length: 3 * (1 + replicas) }, freePort));
  const nodes = await Promise.all(busPorts.map((bus) => startDataNode([...config, `cluster-port ${bus}`], options)));

  for (const [index, node] of nodes.entries()) {
    await node.call('CLUSTER', 'SET-CONFIG-EPOCH', index + 1);
    const range = FIRST_RANGES[index];
    if (range) await node.call('CLUSTER', 'ADDSLOTSRANGE', ...range);
    for (const [peerIndex, peer] of nodes.slice(0, index).entries()) {
      await node.call('CLUSTER', 'MEET', LOOPBACK, peer.port, busPorts[peerIndex] as number);
    }
  }
  await Promise.all(
    nodes.slice(3).map(async (replica, index) => {
      const primary = nodes[index] as RedisServer;
      await until(async () => replica.call('CLUSTER', 'REPLICATE', await idOf(primary)));
      await replicasInSync(primary, 1);
    }),
  );
  await allAgree(nodes, async (node) => {
    const listed = (await slotRanges(node)).flatMap(([, , ...servers]) => servers);
    return listed.length === nodes.length && (await node.call('CLUSTER', 'INFO')).includes('cluster_state:ok');
  });

  return {
    nodes,
    seeds: nodes.map(({ port }) => ({ host: LOOPBACK, port })),
    primaries: () => until(() => primariesOf(nodes)),
    moveSlots,
    stop: () => stopAll(nodes),
  };
}
