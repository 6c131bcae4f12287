import { optionChecker, rule, type Store } from '@onceward/core/store';
import type { Cluster, Redis } from 'ioredis';
import { ClusterRouter } from './cluster.js';
import { KEY_PREFIX } from './script.js';
import { type Guards, Server } from './server.js';

export interface RedisStoreOptions {
  /** An ioredis client for one node, Sentinel or Cluster. It stays yours to close. */
  client: Redis | Cluster;
  /** Accept a server that evicts keys, and so may let work run twice. Default: false. */
  allowEviction?: boolean | undefined;
  /** Where the primary has replicas, count a write only once one of them has it. Default: true. */
  waitForReplica?: boolean | undefined;
}

const checkOptions = optionChecker<RedisStoreOptions>('redisStore', {
  client: rule.required(rule.withMethod('defineCommand', 'an ioredis client: new Redis() or new Cluster()')),
  allowEviction: rule.boolean,
  waitForReplica: rule.boolean,
});

/** Small enough that Node fills the next batch while Redis works on this one. */
const LIMITS = { size: 32, parallel: 8 };

function storeOn(client: Redis | Cluster, guards: Guards): Store<never, never> {
  if (client.isCluster) {
    const router = new ClusterRouter(client as Cluster, guards);
    return {
      apply: (operations, timeoutMs) => router.apply(operations, timeoutMs),
      batching: { ...LIMITS, laneOf: (id) => router.addressOf(id), onSilence: () => router.refresh() },
    };
  }
  const server = new Server(client as Redis, guards, KEY_PREFIX);
  return {
    apply: (operations, timeoutMs) => server.apply(operations, timeoutMs, 'one-call'),
    batching: { ...LIMITS, onSilence: () => server.askSentinelsAgain() },
  };
}

/**
 * Keeps records in Redis or Valkey.
 *
 * @example
 * const idempotency = createIdempotency({ store: redisStore({ client: new Redis() }) });
 */
export function redisStore(options: RedisStoreOptions): Store<never, never> {
  checkOptions(options);
  const { client, allowEviction = false, waitForReplica = true } = options;
  return {
    ...storeOn(client, { allowEviction, waitForReplica }),
    asCache: () => storeOn(client, { allowEviction: true, waitForReplica: false }),
  };
}
