import type { Profiler } from 'node:inspector';
import type { Cell, SideName, Turn } from './cell.js';
import { type Contestant, startContestant } from './contestant.js';
import type { Stage } from './stage.js';

export interface Pace {
  rounds: number;
  turnMs: number;
}

/** Each side's figure in each round. */
export type Rounds = Map<SideName, number[]>;

interface Schedule extends Pace {
  warmUpTurns: number;
  /** Short turns put every side under the same drift of the machine; their sum still holds its share of GC. */
  turnsPerRound: number;
}

function scheduleFor({ measure, store }: Cell, pace: Pace): Schedule {
  // A round on SQL is long enough to hold a checkpoint or a new log segment, which a median would otherwise hide.
  const isSql = store === 'sqlite' || store === 'postgres';
  if (measure === 'rate') return { ...pace, warmUpTurns: 30, turnsPerRound: isSql ? 7 : 2 };
  if (measure === 'cpu') return { ...pace, warmUpTurns: 20, turnsPerRound: 3 };
  // A count doesn't vary, so one turn, ended by the cell's limit, is enough.
  return { rounds: 1, turnMs: 60_000, warmUpTurns: 1, turnsPerRound: 1 };
}

function figureOf({ measure }: Cell, turns: Turn[]): number {
  const total = (part: keyof Turn): number => turns.reduce((sum, turn) => sum + turn[part], 0);
  const each = total('amount') / total('operations');
  if (measure === 'rate') return 1 / each;
  // Rounding drops the few round trips of the gauge and of the check.
  return measure === 'trips' ? Math.round(10 * each) / 10 : each;
}

/** Each pass goes through the sides once, and the next pass starts one side later. */
async function play(contestants: Contestant[], passes: number, turnMs: number): Promise<Turn[][]> {
  const turns = contestants.map((): Turn[] => []);
  for (let pass = 0; pass < passes; pass++) {
    for (let step = 0; step < contestants.length; step++) {
      const index = (pass + step) % contestants.length;
      turns[index]?.push(await (contestants[index] as Contestant).takeTurn(turnMs));
    }
  }
  return turns;
}

async function withWarmSides<T>(
  cell: Cell,
  sides: SideName[],
  stage: Stage,
  { warmUpTurns, turnMs }: Schedule,
  use: (contestants: Contestant[]) => Promise<T>,
): Promise<T> {
  const cleanups: (() => unknown)[] = [];
  try {
    const contestants: Contestant[] = [];
    for (const side of sides) contestants.push(await startContestant(cell, side, stage, cleanups));
    await play(contestants, warmUpTurns, turnMs);
    return await use(contestants);
  } finally {
    for (const cleanup of cleanups.reverse()) await cleanup();
  }
}

export function measureCell(cell: Cell, stage: Stage, pace: Pace): Promise<Rounds> {
  const schedule = scheduleFor(cell, pace);
  const { rounds, turnsPerRound, turnMs } = schedule;
  const sides: SideName[] = ['onceward', ...cell.peers, ...(cell.measure === 'cpu' ? ['bare route' as const] : [])];
  return withWarmSides(cell, sides, stage, schedule, async (contestants) => {
    const played = await play(contestants, rounds * turnsPerRound, turnMs);
    const byRound = (turns: Turn[] = []): number[] =>
      Array.from({ length: rounds }, (_, round) =>
        figureOf(cell, turns.slice(round * turnsPerRound, (round + 1) * turnsPerRound)),
      );
    return new Map(sides.map((side, index) => [side, byRound(played[index])]));
  });
}

/** Onceward's side alone, after its warm-up. */
export function profileCell(cell: Cell, stage: Stage, pace: Pace): Promise<Profiler.Profile> {
  const schedule = scheduleFor(cell, pace);
  return withWarmSides(cell, ['onceward'], stage, schedule, async (contestants) => {
    const { profiling } = contestants[0] as Contestant;
    await profiling.startProfile();
    await play(contestants, 2 * schedule.rounds * schedule.turnsPerRound, schedule.turnMs);
    return profiling.stopProfile();
  });
}
