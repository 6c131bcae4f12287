// The turns of a side that is called directly, without HTTP.
import assert from 'node:assert/strict';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { type Plan, startsEmpty, type Turn } from '../cell.js';
import { checkExecutions, drive, keysFor } from '../drive.js';
import { times } from '../payloads/random.js';
import { cycle, readSamples } from '../payloads/samples.js';
import { NAME, type Onceward, oncewardCaller, openOnceward } from './onceward.js';
import type { Caller, Payload, Work } from './side.js';

export interface Turns {
  /** All that a turn needs and that must not be measured. */
  prepare(turn: number): Promise<void>;
  /** Its amount is in seconds. It throws unless the work ran exactly as often as it should. */
  run(ms: number): Promise<Turn>;
}

/** Loaded on demand, so that a process holds only its own side's peer. */
async function peerCaller(plan: Plan, work: Work): Promise<Caller> {
  if (plan.side === 'powertools') return (await import('./powertools.js')).powertoolsCaller(plan, work);
  if (plan.side === 'plain SQL') return (await import('./plain-sql.js')).plainSqlCaller(plan, work);
  return (await import('./node-idempotency.js')).nodeIdempotencyCaller(plan, work);
}

async function timed(operate: () => Promise<number>): Promise<Turn> {
  const start = performance.now();
  const operations = await operate();
  return { amount: (performance.now() - start) / 1000, operations };
}

export async function callTurns(plan: Plan): Promise<Turns> {
  const { cell, side } = plan;
  const { scenario, inFlight, limit } = cell;
  const samples = readSamples(plan.samplesFile);
  let executions = 0;
  const execute = (index: number): Payload => {
    executions++;
    return cycle(samples, index).result;
  };
  // In a storm the work outlasts an event-loop turn, so that duplicates meet it in progress.
  const work: Work = scenario === 'storm' ? (index) => nextTurn(execute(index)) : execute;

  const isOurs = side === 'onceward' || side === '10,000 records' || side === 'unbatched';
  const metered = isOurs && cell.metrics ? (await import('./metrics.js')).turnMetricsOn() : undefined;
  const onceward: Onceward | undefined = isOurs ? await openOnceward(plan) : undefined;
  const caller = await (onceward ? oncewardCaller(plan, onceward, work) : peerCaller(plan, work));

  let keys = keysFor(cell, 0, samples.length);
  let lastOperations = 0;
  const call = (index: number): Promise<unknown> =>
    caller.call(cycle(keys, index), cycle(samples, index).payload, index);
  const refused = (error: unknown): void => {
    if (!caller.isInProgress(error)) throw error;
  };
  const storm = (index: number): Promise<unknown> => Promise.all(times(inFlight, () => call(index).catch(refused)));
  const untimed = { inFlight, ms: Number.POSITIVE_INFINITY };
  if (scenario === 'replay') await drive({ ...untimed, limit: keys.length }, call);

  return {
    async prepare(turn) {
      if (startsEmpty(cell)) caller.empty?.();
      if (onceward && cell.liveRecords) {
        await drive({ ...untimed, limit: lastOperations }, async (index) =>
          assert(await onceward.idempotency.forget({ name: NAME, key: cycle(keys, index) })),
        );
      }
      keys = keysFor(cell, turn, samples.length);
    },
    async run(ms) {
      const meteredBefore = (await metered?.()) ?? 0;
      executions = 0;
      const turn = await timed(() =>
        scenario === 'storm' ? drive({ inFlight: 1, ms, limit }, storm) : drive({ inFlight, ms, limit }, call),
      );
      lastOperations = turn.operations;
      if (metered) assert.equal((await metered()) - meteredBefore, turn.operations, 'The SDK missed requests.');
      const last = turn.operations - 1;
      assert.deepEqual(await call(last), cycle(samples, last).result, 'A replay differs from the result.');
      checkExecutions(executions, scenario === 'replay' ? 0 : turn.operations);
      return scenario === 'storm' ? { ...turn, operations: turn.operations * inFlight } : turn;
    },
  };
}

export async function tokenTurns(plan: Plan): Promise<Turns> {
  const { scenario, inFlight, limit } = plan.cell;
  const { tokens } = (await openOnceward(plan)).idempotency;
  const options = { scope: 'user-1' };
  const issued: string[] = [];
  const issue = async (index: number): Promise<void> => {
    issued[index] = await tokens.issue(options);
  };
  const consume = async (index: number): Promise<void> =>
    assert(await tokens.consume(cycle(issued, index), options), 'A new token was refused.');
  return {
    async prepare() {
      if (scenario === 'consume') await drive({ inFlight: 64, ms: Number.POSITIVE_INFINITY, limit }, issue);
    },
    async run(ms) {
      const turn = await timed(() => drive({ inFlight, ms, limit }, scenario === 'issue' ? issue : consume));
      assert.equal(await tokens.check(cycle(issued, turn.operations - 1), options), scenario === 'issue');
      return turn;
    },
  };
}
