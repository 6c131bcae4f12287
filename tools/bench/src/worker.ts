// One side's process. It sets up what its plan says, and then does what the parent asks of it, one thing at a time.
import { Session } from 'node:inspector/promises';
import { inspect } from 'node:util';
import type { Plan } from './cell.js';
import { httpServer } from './http/server.js';
import type { Profiling } from './profile.js';
import type { Reply, Request } from './remote.js';
import { callTurns, tokenTurns } from './sides/calls.js';

const plan: Plan = JSON.parse(String(process.env.BENCH_PLAN));
const session = new Session();

const profiling: Profiling = {
  async startProfile() {
    session.connect();
    await session.post('Profiler.enable');
    await session.post('Profiler.setSamplingInterval', { interval: 250 });
    await session.post('Profiler.start');
  },
  stopProfile: async () => (await session.post('Profiler.stop')).profile,
};

function open(): Promise<object> {
  if (plan.cell.measure === 'cpu') return httpServer(plan);
  return plan.cell.api === 'tokens' ? tokenTurns(plan) : callTurns(plan);
}

const methods = { ...(await open()), ...profiling };

process.on('message', ({ method, args }: Request) => {
  const reply = (message: Reply): unknown => process.send?.(message);
  Reflect.get(
    methods,
    method,
  )(...args).then(
    (value: unknown) => reply({ value }),
    (error: unknown) => reply({ error: inspect(error) }),
  );
});
process.send?.('ready');
