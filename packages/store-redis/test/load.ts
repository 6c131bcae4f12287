import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '@onceward/services';
import { expect } from 'vitest';
import { newCall } from '../../core/test/support/backends.js';
import { failing, retried } from '../../core/test/support/work.js';

/** Retrying clients that make new keys before, during and after `fault`. No key may run twice, and all must replay. */
export async function expectOnceThrough(instances, fault, send = retried) {
  const [name, executed] = [newCall().key, []];
  const work = ({ key }) => executed.push(key) && key;
  let [sent, stopped] = [0, false];
  async function client() {
    while (!stopped) {
      const key = String(sent++);
      const answers = await Promise.all(
        instances.map((instance) => send(() => instance.run({ name, key, waitMs: 30_000 }, work))),
      );
      expect(answers).toEqual(instances.map(() => key));
      await sleep(10);
    }
  }
  async function strike() {
    await until(() => sent > 100);
    await fault();
    const before = sent;
    await until(() => sent > before + 100);
  }
  const struck = strike().finally(() => {
    stopped = true;
  });
  await Promise.all([struck, ...Array.from({ length: 12 }, client)]);
  expect(executed).toHaveLength(sent);
  const replays = executed.map((key) => retried(() => instances[0].run({ name, key }, failing)));
  expect(await Promise.all(replays)).toEqual(executed);
}
