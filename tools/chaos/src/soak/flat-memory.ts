import type { Backend, StoreKind } from '../common/backends.js';
import { withBackend } from '../common/backends.js';
import type { Breakage } from '../common/broken-stores.js';
import { exactly, MIB, type Reading } from './reading.js';
import { type Subject, withSubject } from './subject.js';

const TTL_MS = 100;
const SAMPLES = 50;
/** Over a million keys that is 8 bytes each: less than one pointer and its slot. */
const GROWTH_MIB = 8;
/** A SQL store may hold the rows of this long a time. It sweeps once a second. */
const SWEEP_LAG_MS = 5000;

interface Sample {
  at: number;
  written: number;
  heapBytes: number;
  /** Redis: bytes. SQL: rows. */
  held: number;
}

async function heldBy({ primaries, query }: Backend): Promise<number> {
  if (query) return Number((await query<{ n: number }>('SELECT count(*) AS n FROM onceward_records'))[0]?.n);
  const infos = await Promise.all(((await primaries?.()) ?? []).map((node) => node.call('INFO', 'memory')));
  const field = (info: string, name: string): number => Number(new RegExp(`^${name}:(\\d+)`, 'm').exec(info)?.[1]);
  // The replication backlog fills once, to its fixed size.
  return infos.reduce((sum, info) => sum + field(info, 'used_memory') - field(info, 'mem_replication_backlog'), 0);
}

async function measure(backend: Backend, subject: Subject, keys: number): Promise<Reading[]> {
  const samples: Sample[] = [];
  const startedAt = performance.now();
  while (samples.length < SAMPLES) {
    const { runs, heapBytes } = await subject.gauges({ write: Math.ceil(keys / SAMPLES), collect: true });
    samples.push({ at: performance.now(), written: runs, heapBytes, held: await heldBy(backend) });
  }
  const [first, last] = [samples[0], samples.at(-1)] as [Sample, Sample];
  const growth = (field: 'heapBytes' | 'held'): number =>
    (Math.max(...samples.map((sample) => sample[field])) - first[field]) / MIB;
  const overdue = ({ at, written, held }: Sample): number =>
    held - written + (samples.findLast((earlier) => earlier.at < at - SWEEP_LAG_MS)?.written ?? 0);

  const perSecond = Math.round((1000 * last.written) / (last.at - startedAt));
  const readings: Reading[] = [
    { what: `keys written, at ${perSecond} a second`, value: last.written, least: keys },
    { what: 'heap growth, MiB', value: growth('heapBytes'), most: GROWTH_MIB },
  ];
  if (backend.primaries) readings.push({ what: 'Redis growth, MiB', value: growth('held'), most: GROWTH_MIB });
  if (backend.query) {
    const what = `rows older than ${SWEEP_LAG_MS / 1000} s, of at most ${Math.max(...samples.map(({ held }) => held))}`;
    readings.push(exactly(what, Math.max(0, ...samples.map(overdue)), 0));
  }
  return readings;
}

export function flatMemory(store: StoreKind, keys: number, breakage?: Breakage): Promise<Reading[]> {
  return withBackend(store, (backend) =>
    withSubject({ adapter: 'fastify', address: backend.address, ttlMs: TTL_MS, breakage }, (subject) =>
      measure(backend, subject, keys),
    ),
  );
}
