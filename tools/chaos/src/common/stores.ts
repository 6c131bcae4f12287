import type { Store } from '@onceward/core';
import { LOOPBACK } from './children.js';

interface Endpoint {
  host: string;
  port: number;
}

/** All that a child process needs to reach a store. */
export type StoreAddress =
  | { kind: 'memory' }
  | { kind: 'sqlite'; path: string }
  | { kind: 'postgres' | 'redis'; port: number }
  | { kind: 'sentinel'; sentinels: Endpoint[]; name: string }
  | { kind: 'cluster'; seeds: Endpoint[] };

export interface Route {
  /** From a server's port to that of the proxy in front of it. */
  proxies?: Record<number, number> | undefined;
  /** In place of ioredis's own back-off, which suits the default lease and not a short one. */
  reconnectMs?: number;
}

/** Loads only the driver that it needs, since some children live for a fraction of a second. */
export async function openStore(address: StoreAddress, { proxies = {}, reconnectMs }: Route = {}): Promise<Store> {
  const via = (port: number): Endpoint => ({ host: LOOPBACK, port: proxies[port] ?? port });
  if (address.kind === 'memory') return (await import('@onceward/store-memory')).memoryStore();
  if (address.kind === 'sqlite') return (await import('@onceward/store-sqlite')).sqliteStore({ path: address.path });
  if (address.kind === 'postgres') {
    const [{ default: pg }, { postgresStore }] = await Promise.all([import('pg'), import('@onceward/store-postgres')]);
    return postgresStore({ pool: new pg.Pool({ ...via(address.port), user: 'postgres' }) });
  }

  const [{ Cluster, Redis }, { redisStore }] = await Promise.all([import('ioredis'), import('@onceward/store-redis')]);
  const natMap = Object.fromEntries(Object.keys(proxies).map((port) => [`${LOOPBACK}:${port}`, via(Number(port))]));
  const retry = reconnectMs === undefined ? {} : { retryStrategy: (): number => reconnectMs };
  const client =
    address.kind === 'cluster'
      ? new Cluster(
          address.seeds.map(({ port }) => via(port)),
          { natMap },
        )
      : address.kind === 'sentinel'
        ? new Redis({ sentinels: address.sentinels, name: address.name, natMap, ...retry })
        : new Redis({ ...via(address.port), ...retry });
  // Requests report each failure.
  client.on('error', () => {});
  return redisStore({ client });
}
