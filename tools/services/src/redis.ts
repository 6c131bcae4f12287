import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { tempDir } from './cleanup.js';
import { freePort, LOOPBACK } from './ports.js';
import { programPath } from './programs.js';
import { type Server, startServer } from './server.js';
import { until } from './until.js';

export interface RedisOptions {
  program?: 'redis-server' | 'valkey-server';
  /** Further arguments, such as `['--maxmemory', '5mb']`. */
  args?: string[];
  /** Every acknowledged write survives `kill`. Without it, `start` comes back empty. */
  durable?: boolean;
}

export interface RedisServer extends Server {
  /** Sends one command on a connection of its own. Rejects if the server is down or frozen. */
  call<Reply = string>(command: string, ...args: (string | number)[]): Promise<Reply>;
}

/** One connection that neither retries nor waits for long on a frozen server. */
export async function withConnection<T>(port: number, work: (client: Redis) => Promise<T>): Promise<T> {
  const client = new Redis(port, LOOPBACK, {
    retryStrategy: null,
    enableReadyCheck: false,
    commandTimeout: 3000,
    disconnectTimeout: 0,
    protocol: 2,
  });
  // The command's own rejection reports the failure.
  client.on('error', () => {});
  try {
    return await work(client);
  } finally {
    client.disconnect();
  }
}

/** `config` goes in a file, where the server can rewrite it: a role that a failover changed survives a restart. */
export async function startConfigured(config: string[], options: RedisOptions): Promise<RedisServer> {
  const program = programPath(options.program ?? 'redis-server');
  const port = await freePort();
  const dir = tempDir('redis');
  const file = join(dir.path, 'redis.conf');
  writeFileSync(file, [`port ${port}`, `bind ${LOOPBACK}`, ...config, ''].join('\n'));
  const call = <Reply>(command: string, ...args: (string | number)[]): Promise<Reply> =>
    withConnection(port, (client) => client.call(command, ...args) as Promise<Reply>);
  const server = await startServer({
    program,
    args: [file, ...(options.args ?? [])],
    port,
    url: `redis://${LOOPBACK}:${port}`,
    dir,
    probe: () => call('PING').catch(allowPasswordRefusal),
  });
  return { ...server, call };
}

function allowPasswordRefusal(error: Error): void {
  if (!error.message.startsWith('NOAUTH')) throw error;
}

export function startDataNode(config: string[], options: RedisOptions): Promise<RedisServer> {
  const persistence = options.durable ? ['appendonly yes', 'appendfsync always'] : [];
  return startConfigured(['save ""', 'repl-diskless-sync-delay 0', ...persistence, ...config], options);
}

/** A Redis or Valkey server on a free loopback port. */
export function startRedis(options: RedisOptions = {}): Promise<RedisServer> {
  return startDataNode([], options);
}

/** A replica shows as online before writes flow to it, so this sends one. Only for a primary that is still empty. */
export async function replicasInSync(primary: RedisServer, count: number): Promise<void> {
  await until(() =>
    withConnection(primary.port, async (client) => {
      await client.flushall();
      return (await client.wait(count, 200)) >= count;
    }),
  );
}

export async function allAgree(nodes: RedisServer[], test: (node: RedisServer) => Promise<boolean>): Promise<void> {
  await Promise.all(nodes.map((node) => until(() => test(node))));
}
