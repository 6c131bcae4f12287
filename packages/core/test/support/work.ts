import { IdempotencyError } from '@onceward/core';
import { until } from '@onceward/services';
import { memoryStore } from '@onceward/store-memory';
import { expect, onTestFinished, vi } from 'vitest';
import { instanceOn } from './backends.js';

/** A call's value, the code of its refusal, or the message of its own error. */
export function answerOf(call) {
  return call.catch((error) => (error instanceof IdempotencyError ? error.code : error.message));
}

export function refusal(code, message = /./) {
  return { code, message: expect.stringMatching(message) };
}

/** Work that gives 'run 1', then 'run 2'… */
export function countedWork() {
  const work = vi.fn(() => `run ${work.mock.calls.length}`);
  return work;
}

export function failing() {
  throw new Error('failed');
}

export function deferred() {
  const made = {};
  made.promise = new Promise((resolve, reject) => Object.assign(made, { resolve, reject }));
  return made;
}

/** Resolves once `call` has started its work, which then waits for `finish` or `fail`. Both give the caller's answer. */
export async function begin(call) {
  const [started, ending] = [deferred(), deferred()];
  const answer = answerOf(
    call((...given) => {
      started.resolve(given);
      return ending.promise;
    }),
  );
  answer.then((early) => started.reject(new Error(`The work did not start: ${early}`)));
  const given = await started.promise;
  onTestFinished(() => ending.resolve());
  const end = (settle) => (value) => {
    settle(value);
    return answer;
  };
  return {
    attempt: given.at(-1),
    tx: given[0],
    finish: end(ending.resolve),
    fail: () => end(ending.reject)(new Error('failed')),
  };
}

export function beginRun(idempotency, call) {
  return begin((work) => idempotency.run(call, work));
}

/** Retries as a client would, until the answer is final. */
export async function retried(call) {
  const [answer] = await until(async () => {
    const latest = await answerOf(call());
    return latest !== 'in-progress' && latest !== 'store-unavailable' && [latest];
  });
  return answer;
}

/** The same store, with each batch noted in `batches`. While `down` is set, it fails without passing anything on. */
export function watched(store) {
  const watcher = {
    ...store,
    asCache: undefined,
    batches: [],
    down: false,
    apply(operations, timeoutMs) {
      if (watcher.down) throw new Error('cut off');
      watcher.batches.push(operations);
      return store.apply(operations, timeoutMs);
    },
  };
  return watcher;
}

/** Reads or replaces a record behind the engine's back. */
function rawRecord(store, id) {
  const apply = async (operation) => (await store.apply([operation], 30_000))[0];
  const read = () => apply({ kind: 'read', id });
  return {
    read,
    async write(data, ttlMs = 3_600_000) {
      const { version } = await read();
      expect(await apply({ kind: 'swap', id, expected: version, next: { version, data, ttlMs } })).toBe('swapped');
    },
  };
}

/** Runs a call on a store, and gives its record. */
export async function recordOf(store, call, work, options = {}) {
  const onEvent = vi.fn();
  await answerOf(instanceOn(store, { ...options, onEvent }).run(call, work));
  return rawRecord(store, onEvent.mock.calls[0][0].id);
}

/** The fingerprint that a record of this payload holds. */
export async function fingerprintOf(payload) {
  const record = await recordOf(memoryStore(), { name: 'test', key: 1, payload }, () => 1);
  return (await record.read()).data.slice(2, 45);
}
