import { Agent } from 'node:http';
import { join } from 'node:path';
import { type FaultProxy, type NodeProcess, startProxy, tempDir } from '@onceward/services';
import type { Backend } from '../common/backends.js';
import type { Breakage } from '../common/broken-stores.js';
import { startChild } from '../common/children.js';
import type { AppSettings } from './app.js';
import { type AppLife, type Exchange, readLedger } from './ledger.js';
import { now } from './terms.js';

/** One place behind the load balancer, and the process that fills it now. */
export interface App {
  life: AppLife;
  process: NodeProcess<number>;
  /** Where clients connect: the process, or a proxy in front of it. */
  port: number;
  agent: Agent;
  inFlight: number;
}

export interface Fleet {
  apps: App[];
  /** Between the first app and each of the store's servers. The other apps connect directly. */
  storeProxies: FaultProxy[];
  kill(app: App): Promise<void>;
  restart(app: App): Promise<void>;
  /** Ends every process, and adds their ledgers to `exchanges`. It throws if one had crashed. */
  stop(exchanges: readonly Exchange[]): Promise<void>;
}

const FRAMEWORKS = ['fastify', 'express', 'fastify'] as const;

export async function startFleet({ address, servers }: Backend, breakage: Breakage | undefined): Promise<Fleet> {
  const dir = tempDir('ledger');
  const storeProxies = await Promise.all(servers.map(({ port }) => startProxy(port)));
  const proxies = Object.fromEntries(servers.map(({ port }, index) => [port, storeProxies[index]?.port as number]));
  const lives: AppLife[] = [];
  const crashed: string[] = [];

  async function launch(place: number): Promise<Omit<App, 'inFlight'>> {
    const framework = FRAMEWORKS[place] as AppSettings['framework'];
    const life: AppLife = { name: `${framework}-${place}.${lives.length}`, troubles: [] };
    lives.push(life);
    const process = await startChild<AppSettings, number>(new URL('./app.js', import.meta.url), {
      framework,
      address,
      breakage,
      proxies: place === 0 ? proxies : undefined,
      ledger: join(dir.path, life.name),
    });
    process.child.once('exit', () => life.diedAt ?? crashed.push(life.name));
    return { life, process, port: process.ready, agent: new Agent({ keepAlive: true }) };
  }

  async function kill(app: App): Promise<void> {
    app.life.diedAt ??= now();
    await app.process.kill();
  }

  const apps = await Promise.all(FRAMEWORKS.map(async (_, place) => ({ ...(await launch(place)), inFlight: 0 })));
  return {
    apps,
    storeProxies,
    kill,
    async restart(app: App): Promise<void> {
      Object.assign(app, await launch(apps.indexOf(app)));
    },
    async stop(exchanges: readonly Exchange[]): Promise<void> {
      await Promise.all([...apps.map(kill), ...storeProxies.map((proxy) => proxy.stop())]);
      for (const life of lives) readLedger(join(dir.path, life.name), life, exchanges);
      await dir.remove();
      if (crashed.length > 0) throw new Error(`These apps ended by themselves: ${crashed.join(', ')}`);
    },
  };
}
