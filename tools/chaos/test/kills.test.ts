import { expect, test } from 'vitest';
import { runKills } from '../dist/kills/run.js';

test.each(['postgres', 'sqlite'] as const)('killed workers double and lose no entry on %s', async (store) => {
  const report = await runKills({ store, kills: 15, seed: 1 });
  expect(report).toMatchObject({ kills: 15, doubled: 0, lost: 0, wrongReceipts: 0 });
  expect(report.interrupted).toBeGreaterThan(0);
  expect(report.takeovers).toBeGreaterThan(0);
});

test('a store that commits rows without the record doubles entries', async () => {
  const report = await runKills({ store: 'sqlite', kills: 15, seed: 1, breakage: 'unrecorded' });
  expect(report.doubled).toBeGreaterThan(0);
});
