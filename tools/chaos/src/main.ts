// npm run chaos -- [--requests 1000000] [--faults 200] [--seed 1] [--stores a,b] [--only fault,fault] [--break store]
import { parseArgs } from 'node:util';
import { FAULT_NAMES } from './chaos/faults.js';
import { explain, figuresOf, tally } from './chaos/report.js';
import { CHAOS_STORES, runChaos } from './chaos/run.js';
import { BREAKAGES } from './common/broken-stores.js';
import { someOf, wholeNumber } from './common/flags.js';

const EXPLAINED_PER_DEMAND = 3;

const { values } = parseArgs({
  options: {
    requests: { type: 'string', default: '1000000' },
    faults: { type: 'string', default: '200' },
    seed: { type: 'string', default: '1' },
    stores: { type: 'string' },
    only: { type: 'string' },
    break: { type: 'string' },
  },
});
const stores = someOf('stores', values.stores, CHAOS_STORES);
const plan = {
  seed: wholeNumber('seed', values.seed),
  requests: Math.ceil(wholeNumber('requests', values.requests) / stores.length),
  faults: Math.ceil(wholeNumber('faults', values.faults) / stores.length),
  only: someOf('only', values.only, FAULT_NAMES),
  breakage: values.break ? someOf('break', values.break, BREAKAGES)[0] : undefined,
  clients: 192,
  pauseMs: 0,
  calmMs: 4000,
};

const table: Record<string, Record<string, number>> = {};
for (const store of stores) {
  console.log(`${store}: at least ${plan.requests} requests and ${plan.faults} faults, seed ${plan.seed}`);
  const startedAt = performance.now();
  const report = await runChaos({ ...plan, store });
  for (const [demand, count] of Object.entries(tally(report.violations.map(({ demand }) => demand)))) {
    console.log(`${store}: ${count} violation(s) of ${demand}`);
    const examples = report.violations.filter((violation) => violation.demand === demand);
    for (const example of examples.slice(0, EXPLAINED_PER_DEMAND)) console.log(explain(example, report.strikes));
  }
  const seconds = Math.round((performance.now() - startedAt) / 1000);
  console.log(`${store}: ${report.exchanges.length} requests, ${report.violations.length} violations, ${seconds} s`);
  for (const [name, figure] of Object.entries({ ...figuresOf(report), seconds })) {
    table[name] = { ...table[name], total: (table[name]?.total ?? 0) + figure, [store]: figure };
  }
}
console.table(table, [...stores, 'total']);
console.log(`${table.requests?.total} requests, ${table.faults?.total} faults, ${table.violations?.total} violations`);
process.exitCode = table.violations?.total === 0 ? 0 : 1;
