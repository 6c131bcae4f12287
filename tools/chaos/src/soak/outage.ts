// An app on default settings, its driver's included, whose whole store goes away under load.
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '@onceward/services';
import Sqlite from 'better-sqlite3';
import { type Backend, type StoreKind, withBackend } from '../common/backends.js';
import { exactly, MIB, type Reading } from './reading.js';
import { type Subject, withSubject } from './subject.js';

export type Outage = 'down' | 'silent';

const STORE_TIMEOUT_MS = 2000;
/** For the way to the app and back, on a busy machine. */
const SLACK_MS = 300;
const PROBES = 8;
const PER_SECOND = 500;
const HALF_OUTAGE_SECONDS = 4;

/** Returns the way to end the outage. A silent SQLite is one whose write lock someone else holds. */
async function begin(outage: Outage, { address, servers }: Backend): Promise<() => unknown> {
  if (address.kind === 'sqlite') {
    const holder = new Sqlite(address.path).exec('BEGIN IMMEDIATE');
    return () => holder.close();
  }
  await Promise.all(servers.map((server) => (outage === 'down' ? server.kill() : server.freeze())));
  return () => Promise.all(servers.map((server) => (outage === 'down' ? server.start() : server.thaw())));
}

/** Requests keep coming at their rate, whether or not earlier ones have been answered. */
async function steadyLoad(subject: Subject, seconds: number): Promise<{ status: number; tookMs: number }[]> {
  const answers: Promise<{ status: number; tookMs: number }>[] = [];
  while (answers.length < seconds * PER_SECOND) {
    const sentAt = performance.now();
    for (let sent = 0; sent < PER_SECOND / 50; sent++) {
      answers.push(subject.post(1).then(({ status }) => ({ status, tookMs: performance.now() - sentAt })));
    }
    await sleep(20);
  }
  return Promise.all(answers);
}

async function measure(outage: Outage, backend: Backend, subject: Subject): Promise<Reading[]> {
  let served = 0;
  /** Several new keys, so that every shard has to answer. */
  async function serves(): Promise<boolean> {
    const answers = await Promise.all(Array.from({ length: 20 }, () => subject.post(1)));
    const succeeded = answers.filter(({ status }) => status === 200).length;
    served += succeeded;
    return succeeded === answers.length;
  }

  await until(serves);
  const shards = (await backend.primaries?.())?.length ?? 1;
  const end = await begin(outage, backend);
  const answers = await steadyLoad(subject, HALF_OUTAGE_SECONDS);
  const halfway = await subject.gauges({ collect: true });
  answers.push(...(await steadyLoad(subject, HALF_OUTAGE_SECONDS)));
  const atEnd = await subject.gauges({ collect: true });
  await end();
  const backAt = performance.now();
  await until(serves);
  const resumedMs = performance.now() - backAt;

  // Batches that have just been given up may overlap with the next ones, and a silent store is probed.
  const mostWithDriver = shards * (2 * atEnd.window + PROBES);
  const slowestMs = Math.max(...answers.map(({ tookMs }) => tookMs));
  return [
    exactly(`answers other than 503, of ${answers.length}`, answers.filter(({ status }) => status !== 503).length, 0),
    { what: 'slowest answer, ms', value: slowestMs, most: STORE_TIMEOUT_MS + SLACK_MS },
    { what: 'most operations left with the driver', value: atEnd.mostWithDriver, most: mostWithDriver },
    { what: 'heap growth in the second half, MiB', value: (atEnd.heapBytes - halfway.heapBytes) / MIB, most: 3 },
    { what: 'service back after, ms', value: resumedMs, most: 15_000 },
    exactly('refused requests that ran', (await subject.gauges()).runs - served, 0),
  ];
}

export function storeOutage(store: StoreKind, outage: Outage): Promise<Reading[]> {
  return withBackend(store, (backend) =>
    withSubject({ adapter: 'fastify', address: backend.address }, (subject) => measure(outage, backend, subject)),
  );
}
