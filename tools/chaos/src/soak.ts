// npm run soak -- [--checks memory,tenfold,stream,limits,down,silent] [--on redis,express] [--keys 1000000]
//   [--break hoarding]
import { parseArgs } from 'node:util';
import { type StoreKind, startBackend } from './common/backends.js';
import { BREAKAGES } from './common/broken-stores.js';
import { someOf, wholeNumber } from './common/flags.js';
import { flatMemory } from './soak/flat-memory.js';
import { storeOutage } from './soak/outage.js';
import { format, holds, type Reading } from './soak/reading.js';
import { hugeAnswer, pastLimits, tenfold } from './soak/sizes.js';
import { ADAPTERS } from './soak/subject.js';

const { values } = parseArgs({
  options: {
    checks: { type: 'string' },
    on: { type: 'string' },
    keys: { type: 'string', default: '1000000' },
    break: { type: 'string' },
  },
});
const STORES = Object.keys(startBackend) as StoreKind[];
const checks = someOf('checks', values.checks, ['memory', 'tenfold', 'stream', 'limits', 'down', 'silent'] as const);
const on = someOf('on', values.on, [...STORES, ...ADAPTERS]);
const keys = wholeNumber('keys', values.keys);
const breakage = values.break ? someOf('break', values.break, BREAKAGES)[0] : undefined;

let passed = 0;
let failed = 0;

async function run<Target extends (typeof on)[number]>(
  check: (typeof checks)[number],
  targets: readonly Target[],
  measure: (target: Target) => Promise<Reading[]>,
): Promise<void> {
  for (const target of targets.filter((name) => checks.includes(check) && on.includes(name))) {
    console.log(`${check} on ${target}`);
    try {
      const readings = await measure(target);
      for (const reading of readings) console.log(`  ${format(reading)}`);
      if (readings.every(holds)) passed++;
      else failed++;
    } catch (error) {
      console.log('  FAIL', error);
      failed++;
    }
  }
}

const SERVERS = ['redis', 'sentinel', 'cluster', 'postgres'] as const;
await run('memory', STORES, (store) => flatMemory(store, keys, breakage));
await run('tenfold', ADAPTERS, tenfold);
await run('stream', ADAPTERS, hugeAnswer);
await run('limits', ADAPTERS, pastLimits);
await run('down', SERVERS, (store) => storeOutage(store, 'down'));
await run('silent', [...SERVERS, 'sqlite'], (store) => storeOutage(store, 'silent'));
console.log(`${passed} passed, ${failed} failed`);
process.exitCode = failed === 0 && passed > 0 ? 0 : 1;
