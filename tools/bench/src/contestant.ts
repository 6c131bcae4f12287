import { startProcess } from '@onceward/services';
import type { Redis } from 'ioredis';
import { type Cell, type Plan, type SideName, startsEmpty, type Turn } from './cell.js';
import { loadTurns } from './http/load.js';
import type { HttpServer } from './http/server.js';
import type { Profiling } from './profile.js';
import { remote } from './remote.js';
import type { Turns } from './sides/calls.js';
import type { Stage } from './stage.js';

/** One side of a cell, in its own process and on its own store. */
export interface Contestant {
  side: SideName;
  profiling: Profiling;
  /** Its amount is in the unit of the cell's measure. */
  takeTurn(ms: number): Promise<Turn>;
}

/** With one operation in flight, each read of a socket by the server is one round trip. */
async function socketReads(redis: Redis): Promise<number> {
  return Number(/total_reads_processed:(\d+)/.exec(await redis.info('stats'))?.[1]);
}

async function storedBytes(redis: Redis): Promise<number> {
  const sizes = await Promise.all((await redis.keys('*')).map((key) => redis.memory('USAGE', key)));
  return sizes.reduce((sum: number, size) => sum + Number(size), 0);
}

const GAUGES: Partial<Record<Cell['measure'], typeof socketReads>> = { trips: socketReads, bytes: storedBytes };

/** Whatever it starts goes into `cleanups`, to be undone last first. */
export async function startContestant(
  cell: Cell,
  side: SideName,
  stage: Stage,
  cleanups: (() => unknown)[],
): Promise<Contestant> {
  let address = stage.newFile();
  let redis: Redis | undefined;
  if (cell.store === 'postgres') address = await stage.newSchema(cleanups);
  if (cell.store === 'redis') [address, redis] = await stage.newRedis(cleanups);

  const samples = stage.samples(cell.size);
  const plan: Plan = { cell, side, address, samplesFile: samples.file };
  const env = { BENCH_PLAN: JSON.stringify(plan), NODE_ENV: 'production' };
  const { child, kill } = await startProcess(new URL('./worker.js', import.meta.url), env);
  cleanups.push(kill);
  const worker = remote<Turns & HttpServer & Profiling>(child);
  const turns = cell.measure === 'cpu' ? await loadTurns(plan, samples.texts, worker, cleanups) : worker;

  const gauge = GAUGES[cell.measure];
  let turnNumber = 0;
  return {
    side,
    profiling: worker,
    async takeTurn(ms) {
      try {
        if (startsEmpty(cell)) await redis?.flushall();
        await turns.prepare(++turnNumber);
        if (!gauge || !redis) return await turns.run(ms);
        const before = await gauge(redis);
        const { operations } = await turns.run(ms);
        return { amount: (await gauge(redis)) - before, operations };
      } catch (cause) {
        throw new Error(`${side} failed in ${cell.name}`, { cause });
      }
    },
  };
}
