// Each fault strikes, lasts a while, and resolves once it has been put right.
import { setTimeout as sleep } from 'node:timers/promises';
import { type FaultProxy, type Faults, type RedisServer, type Server, startProxy, until } from '@onceward/services';
import type { Backend, StoreKind } from '../common/backends.js';
import type { Random } from '../common/random.js';
import type { Clients } from './clients.js';
import type { Fleet } from './fleet.js';
import { LEASE_MS, STORE_TIMEOUT_MS } from './terms.js';

export interface Scene {
  backend: Backend;
  fleet: Fleet;
  clients: Clients;
  random: Random;
}

export interface Fault {
  name: string;
  /** Default: every store. */
  stores?: StoreKind[];
  strike(scene: Scene): Promise<void>;
}

/** Some faults end within a lease, and some outlast it. */
const aWhile = (random: Random): Promise<void> => sleep(random.between(LEASE_MS / 4, 1.5 * LEASE_MS));

async function frozen(victim: Faults, during: () => Promise<unknown>): Promise<void> {
  victim.freeze();
  await during().finally(victim.thaw);
}

async function killed(victim: Server, during: () => Promise<unknown>): Promise<void> {
  await victim.kill();
  await during();
  await victim.start();
}

async function throughProxies(proxies: FaultProxy[], random: Random, set: (proxy: FaultProxy) => void): Promise<void> {
  proxies.forEach(set);
  await aWhile(random);
  for (const proxy of proxies) proxy.heal();
}

/** Replies come at no fixed moments, so choosing among them would unsettle the seeded sequence. */
function everyNth(n: number): () => boolean {
  let seen = 0;
  return () => ++seen % n === 0;
}

async function beforeAnApp({ fleet, random }: Scene, set: (proxy: FaultProxy) => void): Promise<void> {
  const app = random.pick(fleet.apps);
  const proxy = await startProxy(app.port);
  app.port = proxy.port;
  await throughProxies([proxy], random, set);
  app.port = app.process.ready;
  await proxy.stop();
}

export const APP_FAULTS: Fault[] = [
  {
    name: 'app-kill',
    async strike({ fleet, random }) {
      const app = random.pick(fleet.apps);
      await fleet.kill(app);
      await fleet.restart(app);
    },
  },
  {
    name: 'app-freeze',
    strike: ({ fleet, random }) =>
      frozen(random.pick(fleet.apps).process, () => sleep(random.between(LEASE_MS / 2, 2 * LEASE_MS))),
  },
  {
    name: 'clock-skew',
    // It stays until that app is skewed again or killed.
    async strike({ fleet, random }) {
      random.pick(fleet.apps).process.child.send(random.pick([-48, -1, 1, 48]) * 3_600_000);
    },
  },
  {
    name: 'hang-ups',
    async strike({ clients, random }) {
      clients.hangUps = 20;
      await aWhile(random);
      clients.hangUps = 0;
    },
  },
  { name: 'answers-dropped', strike: (scene) => beforeAnApp(scene, (proxy) => proxy.drop(everyNth(3))) },
  { name: 'answers-delayed', strike: (scene) => beforeAnApp(scene, (proxy) => proxy.delay(700, everyNth(3))) },
];

async function aPrimary({ backend, random }: Scene): Promise<Server> {
  return random.pick((await backend.primaries?.()) ?? backend.servers);
}

const replication = (node: Server): Promise<string> => (node as RedisServer).call('INFO', 'replication');

async function replicaOf(primary: Server, { servers }: Backend): Promise<Server> {
  const port = await until(async () => /^slave0:.*port=(\d+)/m.exec(await replication(primary))?.[1]);
  return servers.find((server) => server.port === Number(port)) as Server;
}

/** Waits until each primary has its replica again: losing both copies of a record is beyond any store. */
export async function storeIsWhole({ primaries, servers }: Backend): Promise<void> {
  if (!primaries || servers.length === 1) return;
  await until(async () => {
    const states = await Promise.all(servers.map(replication));
    const half = (pattern: RegExp): boolean => 2 * states.filter((info) => pattern.test(info)).length === states.length;
    return half(/master_link_status:up/) && half(/^slave0:.*state=online/m);
  }, 90_000);
  // A replica shows as online up to a second before the writes that it missed flow to it.
  const offset = async (server: Server, pattern: RegExp): Promise<number> =>
    Number(pattern.exec(await replication(server))?.[1]);
  const catchUp = async (primary: Server): Promise<void> => {
    const target = await offset(primary, /^master_repl_offset:(\d+)/m);
    await until(async () => (await offset(primary, /^slave0:.*offset=(\d+)/m)) >= target, 90_000);
  };
  const states = await Promise.all(servers.map(replication));
  await Promise.all(servers.filter((_, index) => /^slave0:/m.test(states[index] as string)).map(catchUp));
}

async function failover(scene: Scene, outOfAction: typeof killed, lingers: boolean): Promise<void> {
  const primary = await aPrimary(scene);
  const replica = await replicaOf(primary, scene.backend);
  await outOfAction(primary, async () => {
    await until(async () => (await replication(replica)).includes('role:master'));
    if (lingers) await aWhile(scene.random);
  });
}

const REPLICATED: StoreKind[] = ['sentinel', 'cluster'];

export const STORE_FAULTS: Fault[] = [
  { name: 'store-restart', strike: async (scene) => killed(await aPrimary(scene), () => aWhile(scene.random)) },
  { name: 'store-freeze', strike: async (scene) => frozen(await aPrimary(scene), () => aWhile(scene.random)) },
  {
    name: 'memory-full',
    stores: ['redis', ...REPLICATED],
    async strike(scene) {
      const primary = (await aPrimary(scene)) as RedisServer;
      await primary.call('CONFIG', 'SET', 'maxmemory', 1);
      await aWhile(scene.random);
      await until(() => primary.call('CONFIG', 'SET', 'maxmemory', 0));
    },
  },
  {
    // What hosted Postgres does when its disk is full.
    name: 'read-only',
    stores: ['postgres'],
    async strike({ backend, random }) {
      for (const value of ['on', 'off']) {
        await backend.query?.(`ALTER SYSTEM SET default_transaction_read_only = ${value}`);
        await backend.query?.('SELECT pg_reload_conf()');
        if (value === 'on') await aWhile(random);
      }
    },
  },
  { name: 'failover-kill', stores: REPLICATED, strike: (scene) => failover(scene, killed, true) },
  // The old primary is back before the clients have heard of the new one, so for a while both take writes.
  { name: 'failover-race', stores: REPLICATED, strike: (scene) => failover(scene, killed, false) },
  { name: 'failover-freeze', stores: REPLICATED, strike: (scene) => failover(scene, frozen, scene.random.percent(50)) },
  {
    name: 'replica-kill',
    stores: REPLICATED,
    strike: async (scene) => killed(await replicaOf(await aPrimary(scene), scene.backend), () => aWhile(scene.random)),
  },
  {
    name: 'reshard',
    stores: ['cluster'],
    async strike({ backend: { cluster }, random }) {
      const next = random.deck((await cluster?.primaries()) ?? []);
      await cluster?.moveSlots({ from: next(), to: next(), slots: 40 });
    },
  },
  {
    name: 'replies-dropped',
    strike: ({ fleet, random }) => throughProxies(fleet.storeProxies, random, (proxy) => proxy.drop(everyNth(7))),
  },
  {
    name: 'replies-delayed',
    strike({ fleet, random }) {
      const delayMs = random.between(STORE_TIMEOUT_MS / 2, 2 * STORE_TIMEOUT_MS);
      return throughProxies(fleet.storeProxies, random, (proxy) => proxy.delay(delayMs, everyNth(3)));
    },
  },
  {
    name: 'replies-withheld',
    strike: ({ fleet, random }) => throughProxies(fleet.storeProxies, random, (proxy) => proxy.silence(() => true)),
  },
];

export const FAULT_NAMES = [...APP_FAULTS, ...STORE_FAULTS].map(({ name }) => name);
