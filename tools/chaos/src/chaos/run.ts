import { setTimeout as sleep } from 'node:timers/promises';
import { type Backend, type StoreKind, withBackend } from '../common/backends.js';
import type { Breakage } from '../common/broken-stores.js';
import { seeded } from '../common/random.js';
import { type Allowances, check, type Violation } from './checker.js';
import { Clients } from './clients.js';
import { APP_FAULTS, type Fault, STORE_FAULTS, storeIsWhole } from './faults.js';
import { startFleet } from './fleet.js';
import { type Exchange, nameOf, type Order } from './ledger.js';
import { now, type Route } from './terms.js';

export const CHAOS_STORES = ['redis', 'sentinel', 'cluster', 'postgres'] as const satisfies StoreKind[];

/** A run lasts until it has had this many requests and faults, and each kind of fault at least once. */
export interface ChaosPlan {
  store: (typeof CHAOS_STORES)[number];
  seed: number;
  requests: number;
  faults: number;
  clients: number;
  /** A client's rest between two orders. */
  pauseMs: number;
  /** The longest calm between two faults of the apps, or of the store. */
  calmMs: number;
  /** The names of the faults to use. */
  only: readonly string[];
  breakage?: Breakage | undefined;
}

export interface Strike {
  name: string;
  from: number;
  to: number;
}

export interface ChaosReport {
  orders: Order[];
  exchanges: Exchange[];
  strikes: Strike[];
  violations: Violation[];
  allowances: Allowances;
}

const LONGEST_RUN_MS = 30 * 60_000;

async function readCommits({ query }: Backend, orders: readonly Order[]): Promise<void> {
  const byName = new Map(orders.map((order) => [nameOf(order), order]));
  const rows = await query?.<{ name: string; request: number }>('SELECT name, request FROM commits');
  for (const { name, request } of rows ?? []) byName.get(name)?.commits.push(request);
}

async function runOn(backend: Backend, plan: ChaosPlan): Promise<ChaosReport> {
  await backend.query?.('CREATE TABLE commits (name text NOT NULL, request integer NOT NULL)');
  const routes: Route[] = backend.query ? ['orders', 'payments', 'orders', 'transfers'] : ['orders'];
  const fleet = await startFleet(backend, plan.breakage);
  const clients = new Clients(fleet.apps, routes, seeded(plan.seed, 0));
  const { orders, exchanges } = clients;
  const strikes: Strike[] = [];
  const deadline = now() + LONGEST_RUN_MS;
  const tracks = [APP_FAULTS, STORE_FAULTS].map((faults) =>
    faults.filter(({ name, stores }) => plan.only.includes(name) && (stores?.includes(plan.store) ?? true)),
  );
  let broken = false;
  const isOver = (): boolean =>
    broken ||
    (exchanges.length >= plan.requests &&
      strikes.length >= plan.faults &&
      tracks.flat().every((fault) => strikes.some(({ name }) => name === fault.name)));

  /** The apps and the store each suffer one fault at a time, so the two kinds overlap. */
  async function torment(faults: Fault[], track: number): Promise<void> {
    const random = seeded(plan.seed, 1 + track);
    const next = random.deck(faults);
    while (faults.length > 0 && !isOver()) {
      if (now() > deadline) throw new Error(`The run is not over after ${LONGEST_RUN_MS / 60_000} minutes.`);
      await sleep(random.between(plan.calmMs / 4, plan.calmMs));
      const fault = next();
      const from = now();
      await fault.strike({ backend, fleet, clients, random });
      if (STORE_FAULTS.includes(fault)) await storeIsWhole(backend);
      strikes.push({ name: fault.name, from, to: now() });
    }
  }

  const load = clients.run(plan.clients, plan.pauseMs);
  const torments = tracks.map(torment);
  try {
    await Promise.all(torments);
  } finally {
    broken = true;
    await Promise.allSettled(torments);
    clients.finish();
    await load;
    await fleet.stop(exchanges);
  }
  await readCommits(backend, orders);
  return { orders, exchanges, strikes, ...check(orders) };
}

export function runChaos(plan: ChaosPlan): Promise<ChaosReport> {
  return withBackend(plan.store, (backend) => runOn(backend, plan));
}
