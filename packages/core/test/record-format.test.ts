import { IdempotencyError } from '@onceward/core';
import { memoryStore } from '@onceward/store-memory';
import fc from 'fast-check';
import { describe, expect, it, vi } from 'vitest';
import { instanceOn, locate, newCall } from './support/backends.js';
import { answerOf, failing, recordOf, refusal } from './support/work.js';

const RUNS = { seed: 11, numRuns: 1000 };
const store = memoryStore();
const VALUE = { at: new Date(0), file: Buffer.from('file'), total: 12n };
const encryption = { keys: [Buffer.alloc(32, 1)] };

/** A record of each kind, and a way to see what a retry makes of other data in its place. */
async function specimen(work, options = {}) {
  const call = newCall();
  const record = await recordOf(store, call, work, options);
  const { data } = await record.read();
  async function retryOn(damaged) {
    await record.write(damaged);
    const idempotency = instanceOn(store, options);
    await idempotency.inspect(call).catch((error) => expect(error).toBeInstanceOf(IdempotencyError));
    const retry = vi.fn();
    const answer = await idempotency.run(call, retry).catch((error) => {
      expect(error).toBeInstanceOf(IdempotencyError);
      return error.code;
    });
    return { answer, ran: retry.mock.calls.length > 0 };
  }
  return { data, retryOn };
}

const json = await specimen(() => ({ id: 1, note: 'é' }));
const rich = await specimen(() => VALUE);
const sealed = await specimen(() => VALUE, { encryption });
const released = await specimen((attempt) => attempt.step('a', () => 1).then(failing));

const edit = fc.tuple(fc.nat(1000), fc.nat(2), fc.string({ maxLength: 2 }));
function edited(data, [place, removed, inserted]) {
  const at = place % data.length;
  return data.slice(0, at) + inserted + data.slice(at + removed);
}

describe('a damaged record', () => {
  it('is unreadable when it is any other text', async () => {
    const isRefused = async (data) => {
      expect(await json.retryOn(data)).toEqual({ answer: 'record-unreadable', ran: false });
    };
    await fc.assert(fc.asyncProperty(fc.string({ unit: 'binary' }), isRefused), RUNS);
  });

  it('is unreadable when it is cut short anywhere', async () => {
    for (const { data, retryOn } of [json, rich, sealed, released]) {
      for (let length = 0; length < data.length; length++) {
        expect(await retryOn(data.slice(0, length))).toEqual({ answer: 'record-unreadable', ran: false });
      }
    }
  });

  it('never lets completed work run again, and never crashes its reader', async () => {
    const staysDone = async ({ data, retryOn }, change) => !(await retryOn(edited(data, change))).ran;
    await fc.assert(fc.asyncProperty(fc.constantFrom(json, rich, sealed), edit, staysDone), RUNS);
    for (const phase of 'PR') expect((await json.retryOn(edited(json.data, [1, 1, phase]))).ran).toBe(false);
  });

  it('gives the right value or an error, when it is sealed', async () => {
    const isRightOrRefused = async (change) => {
      const { answer } = await sealed.retryOn(edited(sealed.data, change));
      expect([VALUE, 'record-unreadable', 'mismatch', 'result-not-kept']).toContainEqual(answer);
    };
    await fc.assert(fc.asyncProperty(edit, isRightOrRefused), RUNS);
  });

  it('says so when a later release wrote it', async () => {
    const call = newCall();
    await (await recordOf(store, call, () => 1)).write(`2${json.data.slice(1)}`);
    await expect(instanceOn(store).run(call, failing)).rejects.toMatchObject(
      refusal('record-unreadable', /later release/),
    );
  });
});

describe('a sound record', () => {
  it('gives back recovery points of any name and value', async () => {
    const points = fc.dictionary(fc.string({ unit: 'binary', minLength: 1 }), fc.jsonValue(), { minKeys: 1 });
    const isRecovered = async (given) => {
      const [idempotency, call] = [instanceOn(store), newCall()];
      const steps = (work) => (attempt) =>
        Promise.all(Object.keys(given).map((name) => attempt.step(name, () => work(name))));
      await answerOf(idempotency.run(call, (attempt) => steps((name) => given[name])(attempt).then(failing)));
      expect((await idempotency.inspect(locate(call))).recoveryPoints).toEqual(Object.keys(given));
      expect(await idempotency.run(call, steps(failing))).toEqual(Object.values(given));
    };
    await fc.assert(fc.asyncProperty(points, isRecovered), { ...RUNS, numRuns: 100 });
  });
});
