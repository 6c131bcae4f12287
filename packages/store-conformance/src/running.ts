import type { Attempt, CallOptions, Idempotency, Store } from '@onceward/core';
import { answerOf, instanceOn, newId } from './subject.js';

/** Work that has started, and that ends when it is told to. Both endings give what its caller got. */
export interface Running {
  readonly attempt: Attempt;
  complete(value: string): Promise<unknown>;
  fail(): Promise<unknown>;
}

export const FAILED = 'the work failed';

/** Gives the running work, or else the answer that the call got in its place. */
export function start(instance: Idempotency, call: CallOptions): Promise<{ running?: Running; answer?: unknown }> {
  return new Promise((report) => {
    const work = (attempt: Attempt): Promise<string> =>
      new Promise((resolve, reject) => {
        const complete = (value: string): Promise<unknown> => {
          resolve(value);
          return answered;
        };
        const fail = (): Promise<unknown> => {
          reject(new Error(FAILED));
          return answered;
        };
        report({ running: { attempt, complete, fail } });
      });
    const answered = answerOf(instance.run(call, work));
    answered.then((answer) => report({ answer }));
  });
}

/** A call that has no record yet, and the id that its record will have. */
export async function newCall(): Promise<[call: CallOptions, id: string]> {
  const call = { name: 'conformance', key: newId() };
  let id = '';
  const noteId: Store['apply'] = ([operation]) => {
    id = operation?.id as string;
    return ['swapped'];
  };
  await instanceOn({ apply: noteId }).run(call, () => undefined);
  return [call, id];
}
