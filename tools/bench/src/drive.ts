import { type Cell, startsEmpty } from './cell.js';
import { SHAPES_IN_A_SET, times } from './payloads/random.js';
import { makeKeys } from './payloads/samples.js';

export interface Bounds {
  inFlight: number;
  ms: number;
  limit: number;
}

/**
 * Keeps `inFlight` operations going until the time or the limit is reached, and says how many there were.
 * It stops only after a whole cycle of shapes, so that a slow side and a fast one get the same mix.
 */
export async function drive(
  { inFlight, ms, limit }: Bounds,
  operation: (index: number, lane: number) => Promise<unknown>,
): Promise<number> {
  const deadline = performance.now() + ms;
  let next = 0;
  const inTime = (): boolean => next === 0 || next % SHAPES_IN_A_SET !== 0 || performance.now() < deadline;
  await Promise.all(
    times(inFlight, async (lane) => {
      while (next < limit && inTime()) await operation(next++, lane);
    }),
  );
  return next;
}

/** Every side gets the same keys. An emptied store gets them again, so the count of executions shows it was empty. */
export function keysFor(cell: Cell, turn: number, samples: number): string[] {
  if (cell.scenario === 'replay') return makeKeys(0, samples);
  return makeKeys(startsEmpty(cell) ? 0 : turn, cell.limit);
}

export function checkExecutions(counted: number, expected: number): void {
  if (counted !== expected) throw new Error(`The work ran ${counted} times, where it should run ${expected} times.`);
}
