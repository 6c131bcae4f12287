// The turns of a side that is a server. The load comes from this process, and the CPU time from that one.
import assert from 'node:assert/strict';
import { type Plan, startsEmpty } from '../cell.js';
import { checkExecutions, drive, keysFor } from '../drive.js';
import { times } from '../payloads/random.js';
import { cycle, type Sample } from '../payloads/samples.js';
import type { Turns } from '../sides/calls.js';
import { Connection, textOf } from './connection.js';
import type { HttpServer } from './server.js';

/** A turn's amount is in µs of the server's CPU time. */
export async function loadTurns(
  { cell, side }: Plan,
  samples: Sample<string>[],
  server: HttpServer,
  cleanups: (() => unknown)[],
): Promise<Turns> {
  const { scenario, inFlight, limit } = cell;
  const port = await server.port();
  const connections = times(inFlight, () => new Connection(port));
  cleanups.push(...connections.map((connection) => () => connection.close()));
  const bodies = samples.map(({ payload }) => Buffer.from(payload));
  let keys = keysFor(cell, 0, samples.length);
  const post = (index: number, lane: number): Promise<Buffer[]> =>
    cycle(connections, lane).post(cycle(keys, index), index % samples.length, cycle(bodies, index));
  if (scenario === 'replay') await drive({ inFlight, ms: Number.POSITIVE_INFINITY, limit: keys.length }, post);

  return {
    async prepare(turn) {
      if (startsEmpty(cell)) await server.empty();
      else keys = keysFor(cell, turn, samples.length);
    },
    async run(ms) {
      let last: [index: number, body: Buffer[]] = [0, []];
      const before = await server.meters();
      const operations = await drive({ inFlight, ms, limit }, async (index, lane) => {
        last = [index, await post(index, lane)];
      });
      const after = await server.meters();

      assert(textOf(last[1]) === cycle(samples, last[0]).result, 'An answer differs from the result.');
      const replays = scenario === 'replay' && side !== 'bare route';
      checkExecutions(after.executions - before.executions, replays ? 0 : operations);
      return { amount: after.cpuMicros - before.cpuMicros, operations };
    },
  };
}
