import { describe, expect, test } from 'vitest';
import { runChaos } from '../dist/chaos/run.js';
import { flatMemory } from '../dist/soak/flat-memory.js';
import { holds } from '../dist/soak/reading.js';

const plan = { seed: 1, requests: 1500, faults: 3, clients: 32, pauseMs: 0, calmMs: 600 };

describe('the checker catches a store that is', { timeout: 120_000 }, () => {
  test.for([
    { breakage: 'blind', store: 'redis', fault: 'clock-skew', demands: ['one-execution', 'one-answer'] },
    { breakage: 'hasty', store: 'redis', fault: 'clock-skew', demands: ['one-execution'] },
    { breakage: 'forgetful', store: 'redis', fault: 'clock-skew', demands: ['one-execution', 'one-answer'] },
    { breakage: 'crossed', store: 'redis', fault: 'clock-skew', demands: ['own-answer'] },
    { breakage: 'timeless', store: 'redis', fault: 'app-kill', demands: ['not-stuck'] },
    { breakage: 'unrecorded', store: 'postgres', fault: 'app-kill', demands: ['one-commit'] },
  ] as const)('$breakage', async ({ breakage, store, fault, demands }) => {
    const { violations } = await runChaos({ ...plan, store, breakage, only: [fault] });
    expect([...new Set(violations.map(({ demand }) => demand))]).toEqual(expect.arrayContaining([...demands]));
  });
});

test('the memory check passes a store that expires records, and fails one that hoards them', async () => {
  const failures = async (breakage?: 'hoarding') =>
    (await flatMemory('memory', 100_000, breakage)).filter((reading) => !holds(reading)).map(({ what }) => what);
  expect(await failures()).toEqual([]);
  expect(await failures('hoarding')).toEqual(['heap growth, MiB']);
});
