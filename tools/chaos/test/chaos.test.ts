import { describe, test } from 'vitest';
import { FAULT_NAMES } from '../dist/chaos/faults.js';
import { explain } from '../dist/chaos/report.js';
import { CHAOS_STORES, runChaos } from '../dist/chaos/run.js';

const light = { seed: 1, requests: 500, faults: 1, clients: 8, pauseMs: 80, calmMs: 600 };
const timeout = 240_000;
// Sentinel takes ten seconds to demote an old primary, and each of these may make one. Two other failovers remain.
const slowOnSentinel = ['store-restart', 'store-freeze', 'failover-kill'];

describe.concurrent('a short run', { timeout }, () => {
  test.for(CHAOS_STORES)('breaks no promise on %s', async (store, { expect }) => {
    const only = FAULT_NAMES.filter((name) => store !== 'sentinel' || !slowOnSentinel.includes(name));
    const { violations, strikes, exchanges } = await runChaos({ ...light, store, only });
    expect(violations.slice(0, 3).map((violation) => explain(violation, strikes))).toEqual([]);
    // The faults were felt.
    expect(exchanges.map(({ status }) => status)).toEqual(expect.arrayContaining([0, 201, 409, 503]));
  });
});
