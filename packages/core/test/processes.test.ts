import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { until } from '@onceward/services';
import { expect, it } from 'vitest';
import { locate, newCall, onStores, SHARED } from './support/backends.js';
import { answerOf, beginRun, failing, recordOf, retried } from './support/work.js';
import { startWorker } from './support/workers.js';

const HOUR_MS = 3_600_000;
const numbered = ({ number }) => `attempt ${number}`;

onStores(SHARED, (backend) => {
  const lapse = (call) => until(async () => (await backend.instance().inspect(locate(call))).state === 'lapsed');

  it('runs 50 duplicates across two processes once, and an instant retry elsewhere replays', async () => {
    const workers = await Promise.all([startWorker(backend), startWorker(backend)]);
    for (let round = 0; round < 20; round++) {
      const call = newCall();
      const storms = await Promise.all(workers.map((worker) => worker.ask({ command: 'storm', call, copies: 25 })));
      const result = await backend.instance().run(call, failing);
      expect(storms[0].runs + storms[1].runs).toBe(1);
      const answers = storms.flatMap((storm) => storm.answers);
      expect(new Set([...answers, 'in-progress'])).toEqual(new Set([result, 'in-progress']));
    }
  });

  it('blocks the key of a killed owner for its lease, then takes over once or holds', async () => {
    const worker = await startWorker(backend);
    const calls = [
      newCall({ leaseMs: HOUR_MS }),
      newCall({ leaseMs: 300 }),
      newCall({ leaseMs: 300, afterCrash: 'hold' }),
    ];
    for (const call of calls) expect(await worker.ask({ command: 'hold', call })).toBe('started');
    await worker.kill();
    const [leased, lapsed, held] = calls;
    await Promise.all([lapse(lapsed), lapse(held)]);
    const idempotency = backend.instance();
    expect(await answerOf(idempotency.run(leased, failing))).toBe('in-progress');

    expect(await answerOf(idempotency.run({ ...lapsed, payload: 2 }, failing))).toBe('mismatch');
    const numbers = [];
    const takeOver = () =>
      backend.instance().run({ ...lapsed, leaseMs: HOUR_MS }, ({ number }) => numbers.push(number));
    await Promise.all(Array.from({ length: 20 }, () => retried(takeOver)));
    expect(numbers).toEqual([2]);

    expect(await answerOf(idempotency.run(held, failing))).toBe('outcome-unknown');
    await idempotency.forget(locate(held));
    expect(await idempotency.run(held, numbered)).toBe('attempt 1');
  });

  it('keeps the second result when a frozen owner wakes', async () => {
    // Frozen inside a write, a process would hold the lock of a SQLite file. So the lease is aged, and not awaited.
    const [worker, call] = [await startWorker(backend), newCall({ leaseMs: HOUR_MS, ttlMs: HOUR_MS })];
    await worker.ask({ command: 'hold', call });
    worker.freeze();
    const record = await recordOf(backend.store, call, failing);
    await record.write((await record.read()).data, HOUR_MS);
    expect(await backend.instance().run(call, numbered)).toBe('attempt 2');
    worker.thaw();
    expect(await worker.ask()).toBe('attempt 2');
    expect(await backend.instance().run(call, failing)).toBe('attempt 2');
  });

  it.each([HOUR_MS, -HOUR_MS])(
    'has no lease stolen or stuck by a process whose clock is off by %i ms',
    async (skew) => {
      const worker = await startWorker(backend, { SKEW_MS: String(skew) });
      const [ours, theirs, brief] = [newCall({ ttlMs: 60_000 }), newCall({ ttlMs: 60_000 }), newCall({ leaseMs: 200 })];
      const running = await beginRun(backend.instance(), ours);
      expect(await worker.ask({ command: 'storm', call: ours, copies: 1 })).toEqual({
        answers: ['in-progress'],
        runs: 0,
      });
      await running.finish();
      for (const call of [theirs, brief]) await worker.ask({ command: 'hold', call });
      await worker.kill();
      expect(await answerOf(backend.instance().run(theirs, failing))).toBe('in-progress');
      expect(await retried(() => backend.instance().run(brief, numbered))).toBe('attempt 2');
    },
  );

  it('lets a process end by itself, without close()', async () => {
    const script = `
      import { createIdempotency } from '@onceward/core';
      import { memoryStore } from '@onceward/store-memory';
      import { connect } from ${JSON.stringify(new URL('support/connect.mjs', import.meta.url))};
      const { store, handle } = await connect(...process.argv.slice(1));
      const hour = ${HOUR_MS};
      const idempotency = createIdempotency({
        store, cache: memoryStore(), fallback: memoryStore(), leaseMs: hour, waitMs: hour, storeTimeoutMs: hour,
      });
      const run = () => idempotency.run({ name: 'idle', key: 1 }, async () => 'done');
      console.log(...(await Promise.all([run(), run()])));
      await (handle.disconnect ?? handle.end ?? handle.close).call(handle);`;
    const args = ['--input-type=module', '--eval', script, backend.kind, backend.server.url];
    const { stdout } = await promisify(execFile)(process.execPath, args, { timeout: 45_000 });
    expect(stdout).toBe('done done\n');
  });
});
