import { ignore } from '@onceward/core/store';
import type { Redis, RedisOptions } from 'ioredis';

export interface Address {
  readonly host: string;
  readonly port: number;
}

/** What a server says of itself. INFO, unlike CONFIG, is open on hosted Redis. */
export interface Survey {
  readonly runId: string | undefined;
  readonly evictionPolicy: string;
  /** Those that are in sync. One that is still loading could confirm nothing. */
  readonly replicas: readonly Address[];
  /** The number of replicas that follow it, in sync or not. */
  readonly followers: number;
}

export async function survey(redis: Redis): Promise<Survey> {
  const info = await redis.info();
  const replicas = [...info.matchAll(/^slave\d+:ip=([^,]+),port=(\d+),state=online/gm)];
  return {
    runId: /^run_id:(\S+)/m.exec(info)?.[1],
    evictionPolicy: /^maxmemory_policy:(\S+)/m.exec(info)?.[1] ?? 'noeviction',
    replicas: replicas.map(([, host, port]) => ({ host: host as string, port: Number(port) })),
    followers: Number(/^connected_slaves:(\d+)/m.exec(info)?.[1] ?? 0),
  };
}

/** Asks another server on a connection of its own. Gives `undefined` if that fails or stays silent. */
export async function askOnce<T>(
  like: Redis,
  options: RedisOptions,
  timeoutMs: number,
  ask: (server: Redis) => Promise<T>,
): Promise<T | undefined> {
  const server = like.duplicate({
    ...options,
    path: undefined,
    sentinels: undefined,
    enableOfflineQueue: true,
    enableReadyCheck: false,
    retryStrategy: null,
    connectTimeout: timeoutMs,
    commandTimeout: timeoutMs,
  });
  server.on('error', ignore);
  try {
    return await ask(server).catch(ignore);
  } finally {
    server.disconnect();
  }
}

/** A replica leaves its primary when it dies, and also when it is promoted in its place. Only it can say which. */
export async function wasPromoted(primary: Redis, address: Address, timeoutMs: number): Promise<boolean> {
  const info = await askOnce(primary, address, timeoutMs, (replica) => replica.info('replication'));
  return /^role:master/m.test(info ?? '');
}
