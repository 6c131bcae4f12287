import { once } from 'node:events';
import { startProcess } from '@onceward/services';
import { onTestFinished } from 'vitest';

/** Another process on the same store. `ask` gives its next message, or 'died'. */
export async function startWorker({ kind, server }, env = {}) {
  const worker = await startProcess(new URL('worker.mjs', import.meta.url), { KIND: kind, URL: server.url, ...env });
  onTestFinished(worker.kill);
  const died = once(worker.child, 'exit').then(() => ['died']);
  return {
    ...worker,
    async ask(message = {}) {
      worker.child.send(message);
      return (await Promise.race([once(worker.child, 'message'), died]))[0];
    },
  };
}
