import { join } from 'node:path';
import {
  type RedisCluster,
  type RedisServer,
  type Server,
  startCluster,
  startPostgres,
  startRedis,
  startSentinel,
  tempDir,
} from '@onceward/services';
import Sqlite from 'better-sqlite3';
import pg from 'pg';
import type { StoreAddress } from './stores.js';

export type StoreKind = StoreAddress['kind'];

/** A running store, as seen from outside the library. */
export interface Backend {
  address: StoreAddress;
  /** The processes that hold its data. */
  servers: Server[];
  /** Redis: the nodes that take writes now. */
  primaries?(): Promise<RedisServer[]>;
  cluster?: RedisCluster;
  /** SQL: one statement, on a connection of its own. */
  query?<Row>(sql: string): Promise<Row[]>;
  stop(): Promise<void>;
}

/** What a Redis needs to keep acknowledged writes through a restart. */
const durable = true;

export const startBackend: Record<StoreKind, () => Promise<Backend>> = {
  memory: async () => ({ address: { kind: 'memory' }, servers: [], stop: async () => {} }),

  async sqlite() {
    const dir = tempDir('sqlite');
    const path = join(dir.path, 'app.db');
    async function query<Row>(sql: string): Promise<Row[]> {
      const database = new Sqlite(path);
      try {
        const statement = database.prepare<[], Row>(sql);
        if (statement.reader) return statement.all();
        statement.run();
        return [];
      } finally {
        database.close();
      }
    }
    return { address: { kind: 'sqlite', path }, servers: [], query, stop: dir.remove };
  },

  async postgres() {
    const server = await startPostgres();
    async function query<Row>(sql: string): Promise<Row[]> {
      const client = new pg.Client(server.url);
      await client.connect();
      return (await client.query(sql).finally(() => client.end())).rows;
    }
    return { address: { kind: 'postgres', port: server.port }, servers: [server], query, stop: server.stop };
  },

  async redis() {
    const server = await startRedis({ durable });
    const address = { kind: 'redis', port: server.port } as const;
    return { address, servers: [server], primaries: async () => [server], stop: server.stop };
  },

  async sentinel() {
    const { sentinels, name, nodes, primary, stop } = await startSentinel({ durable });
    const address = { kind: 'sentinel', sentinels, name } as const;
    return { address, servers: nodes, primaries: async () => [await primary()], stop };
  },

  async cluster() {
    const cluster = await startCluster({ durable, replicas: 1 });
    const { seeds, nodes, primaries, stop } = cluster;
    return { address: { kind: 'cluster', seeds }, servers: nodes, primaries, cluster, stop };
  },
};

export async function withBackend<T>(kind: StoreKind, work: (backend: Backend) => Promise<T>): Promise<T> {
  const backend = await startBackend[kind]();
  try {
    return await work(backend);
  } finally {
    await backend.stop();
  }
}
