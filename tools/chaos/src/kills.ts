// npm run kills -- [--kills 1000] [--seed 1] [--stores postgres,sqlite] [--break unrecorded]
import { parseArgs } from 'node:util';
import { BREAKAGES } from './common/broken-stores.js';
import { someOf, wholeNumber } from './common/flags.js';
import { type KillReport, runKills } from './kills/run.js';

const { values } = parseArgs({
  options: {
    kills: { type: 'string', default: '1000' },
    seed: { type: 'string', default: '1' },
    stores: { type: 'string' },
    break: { type: 'string' },
  },
});
const stores = someOf('stores', values.stores, ['postgres', 'sqlite'] as const);
const kills = Math.ceil(wholeNumber('kills', values.kills) / stores.length);
const seed = wholeNumber('seed', values.seed);
const breakage = values.break ? someOf('break', values.break, BREAKAGES)[0] : undefined;

const reports: Record<string, KillReport> = {};
for (const store of stores) {
  console.log(`${store}: ${kills} kills, seed ${seed}`);
  reports[store] = await runKills({ store, kills, seed, breakage });
}
console.table(reports);
const failed = Object.values(reports).some(({ doubled, lost, wrongReceipts }) => doubled + lost + wrongReceipts > 0);
console.log(failed ? 'FAILED' : 'No entry doubled, none lost.');
process.exitCode = failed ? 1 : 0;
