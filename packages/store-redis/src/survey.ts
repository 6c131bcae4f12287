import type { Redis } from 'ioredis';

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
}

export async function survey(redis: Redis): Promise<Survey> {
  const info = await redis.info();
  const replicas = [...info.matchAll(/^slave\d+:ip=([^,]+),port=(\d+),state=online/gm)];
  return {
    runId: /^run_id:(\S+)/m.exec(info)?.[1],
    evictionPolicy: /^maxmemory_policy:(\S+)/m.exec(info)?.[1] ?? 'noeviction',
    replicas: replicas.map(([, host, port]) => ({ host: host as string, port: Number(port) })),
  };
}

/** A replica leaves its primary when it dies, and also when it is promoted in its place. Only it can say which. */
export async function wasPromoted(primary: Redis, address: Address, timeoutMs: number): Promise<boolean> {
  const replica = primary.duplicate({
    ...address,
    path: undefined,
    sentinels: undefined,
    enableOfflineQueue: true,
    enableReadyCheck: false,
    retryStrategy: null,
    connectTimeout: timeoutMs,
    commandTimeout: timeoutMs,
  });
  replica.on('error', () => {});
  try {
    return /^role:master/m.test(await replica.info('replication'));
  } catch {
    return false;
  } finally {
    replica.disconnect();
  }
}
