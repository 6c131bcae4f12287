import { LOOPBACK } from './ports.js';
import {
  allAgree,
  type RedisOptions,
  type RedisServer,
  replicasInSync,
  startConfigured,
  startDataNode,
} from './redis.js';
import { stopAll } from './server.js';
import { until } from './until.js';

export interface SentinelOptions extends RedisOptions {
  /** Default 1. */
  replicas?: number;
}

export interface SentinelSet {
  /** For `new Redis({ sentinels, name })`. */
  sentinels: { host: string; port: number }[];
  name: string;
  /** The data nodes. The first begins as the primary. */
  nodes: RedisServer[];
  /** The node that all sentinels name. During a failover it waits until that node answers as a primary. */
  primary(): Promise<RedisServer>;
  stop(): Promise<void>;
}

const NAME = 'onceward';
const SENTINELS = 3;

async function agreedPrimary(watchers: RedisServer[], nodes: RedisServer[]): Promise<RedisServer | undefined> {
  const named = await Promise.all(
    watchers.map((watcher) => watcher.call<[string, string]>('SENTINEL', 'GET-MASTER-ADDR-BY-NAME', NAME)),
  );
  const node = nodes.find((candidate) => named.every(([, port]) => Number(port) === candidate.port));
  return (await node?.call<[string]>('ROLE'))?.[0] === 'master' ? node : undefined;
}

/** A primary, its replicas and three sentinels. It resolves once replicas are in sync and a failover can succeed. */
export async function startSentinel({ replicas = 1, ...options }: SentinelOptions = {}): Promise<SentinelSet> {
  const first = await startDataNode([], options);
  const followers = await Promise.all(
    Array.from({ length: replicas }, () => startDataNode([`replicaof ${LOOPBACK} ${first.port}`], options)),
  );
  await replicasInSync(first, replicas);
  const nodes = [first, ...followers];

  const config = [
    `sentinel monitor ${NAME} ${LOOPBACK} ${first.port} 2`,
    // After a switch a sentinel may take a second to reconnect. Were that enough, it would fail straight back.
    `sentinel down-after-milliseconds ${NAME} 1500`,
    `sentinel failover-timeout ${NAME} 3000`,
  ];
  const watchers = await Promise.all(
    Array.from({ length: SENTINELS }, () =>
      startConfigured(config, { program: options.program, args: ['--sentinel'] }),
    ),
  );
  await allAgree(watchers, async (watcher) =>
    (await watcher.call('INFO', 'sentinel')).includes(`slaves=${replicas},sentinels=${SENTINELS}`),
  );

  return {
    sentinels: watchers.map(({ port }) => ({ host: LOOPBACK, port })),
    name: NAME,
    nodes,
    primary: () => until(() => agreedPrimary(watchers, nodes)),
    stop: () => stopAll([...watchers, ...nodes]),
  };
}
