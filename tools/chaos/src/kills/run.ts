import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '@onceward/services';
import { type Backend, withBackend } from '../common/backends.js';
import type { Breakage } from '../common/broken-stores.js';
import { startChild } from '../common/children.js';
import { seeded } from '../common/random.js';
import type { Receipt, WorkerSettings } from './worker.js';

export interface KillPlan {
  store: 'postgres' | 'sqlite';
  kills: number;
  seed: number;
  breakage?: Breakage | undefined;
}

export interface KillReport {
  kills: number;
  entries: number;
  /** Deliveries that were under way in a worker when it was killed. */
  interrupted: number;
  takeovers: number;
  replays: number;
  doubled: number;
  lost: number;
  /** Receipts that name no row of their entry. */
  wrongReceipts: number;
}

const WORKERS = 3;
const IN_FLIGHT = 8;
const REDELIVERY_MS = 50;

/** Delivers each entry at least once, as a message broker does. */
class Queue {
  entries = 0;
  open = true;
  readonly receipts: Receipt[] = [];
  readonly #again: { entry: number; at: number }[] = [];
  readonly unanswered = new Set<number>();

  next(): number | undefined {
    if (this.#again[0] && this.#again[0].at <= performance.now()) return this.#again.shift()?.entry;
    if (!this.open) return undefined;
    this.unanswered.add(this.entries);
    return this.entries++;
  }

  redeliver(entry: number): void {
    this.#again.push({ entry, at: performance.now() + REDELIVERY_MS });
  }

  settle(receipt: Receipt): void {
    if (receipt.posting) {
      this.unanswered.delete(receipt.entry);
      this.receipts.push(receipt);
    } else {
      this.redeliver(receipt.entry);
    }
  }
}

/** Keeps one worker busy until `lifetime` ends, then kills it. Gives the number of deliveries cut short. */
async function employ(settings: WorkerSettings, queue: Queue, lifetime: () => Promise<unknown>): Promise<number> {
  const { child, kill } = await startChild(new URL('./worker.js', import.meta.url), settings);
  const held = new Set<number>();
  function feed(): void {
    while (held.size < IN_FLIGHT && !child.killed) {
      const entry = queue.next();
      if (entry === undefined) return;
      held.add(entry);
      child.send(entry, () => {});
    }
  }
  const feeder = setInterval(feed, REDELIVERY_MS);
  const closed = once(child, 'close');
  child.on('message', (receipt: Receipt) => {
    held.delete(receipt.entry);
    queue.settle(receipt);
    feed();
  });
  feed();
  // Counting from its first receipt puts the kill among transactions, not in the start-up.
  await Promise.race([closed, (queue.open ? once(child, 'message') : Promise.resolve()).then(lifetime)]);
  clearInterval(feeder);
  await kill();
  await closed;
  if (child.signalCode !== 'SIGKILL') throw new Error('A worker ended by itself.');
  for (const entry of held) queue.redeliver(entry);
  return held.size;
}

async function killWorkers(plan: KillPlan, { address, query }: Backend): Promise<KillReport> {
  await query?.('CREATE TABLE ledger (entry integer NOT NULL, posting text NOT NULL)');
  const settings = { address, breakage: plan.breakage };
  const random = seeded(plan.seed, 0);
  const queue = new Queue();
  let kills = 0;
  let interrupted = 0;
  const shifts = Array.from({ length: WORKERS }, async () => {
    while (kills < plan.kills) {
      kills++;
      const lifetimeMs = random.between(0, 60);
      const cutShort = await employ(settings, queue, () => sleep(lifetimeMs));
      interrupted += cutShort;
    }
  });
  await Promise.all(shifts);
  queue.open = false;
  // An entry that never gets through is counted as lost below.
  await employ(settings, queue, () => until(() => queue.unanswered.size === 0).catch(() => {}));

  const rows = (await query?.<{ entry: number; posting: string }>('SELECT entry, posting FROM ledger')) ?? [];
  const posted = new Set(rows.map(({ entry }) => entry));
  const entryOf = new Map(rows.map(({ entry, posting }) => [posting, entry]));
  const receipts = (test: (receipt: Receipt) => boolean): number => queue.receipts.filter(test).length;
  return {
    kills,
    entries: queue.entries,
    interrupted,
    takeovers: receipts(({ attempt = 0 }) => attempt > 1),
    replays: receipts(({ attempt }) => attempt === undefined),
    doubled: rows.length - posted.size,
    lost: queue.entries - posted.size,
    wrongReceipts: receipts(({ entry, posting = '' }) => entryOf.get(posting) !== entry),
  };
}

export function runKills(plan: KillPlan): Promise<KillReport> {
  return withBackend(plan.store, (backend) => killWorkers(plan, backend));
}
