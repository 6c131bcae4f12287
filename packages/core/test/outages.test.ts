import { startProxy, until } from '@onceward/services';
import { afterEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import { instanceOn, locate, NETWORKED, newCall, onStores } from './support/backends.js';
import { answerOf, beginRun, countedWork, failing, retried, watched } from './support/work.js';
import { startWorker } from './support/workers.js';

const HOUR_MS = 3_600_000;
/** With a lease of an hour, a claim that was left behind would never go away by itself. */
const HASTY = { storeTimeoutMs: 300, leaseMs: HOUR_MS };

async function setReadOnly({ kind, server, handle }, on) {
  if (kind === 'redis') return server.call('CONFIG', 'SET', 'min-replicas-to-write', on ? 1 : 0);
  await handle.query(`ALTER SYSTEM SET default_transaction_read_only = ${on}`);
  await handle.query('SELECT pg_reload_conf()');
  await until(
    async () =>
      (await handle.query('SHOW transaction_read_only')).rows[0].transaction_read_only === (on ? 'on' : 'off'),
  );
}

const FAULTS = {
  stopped: [({ server }) => server.kill(), ({ server }) => server.start()],
  silent: [({ server }) => server.freeze(), ({ server }) => server.thaw()],
  'read-only': [(backend) => setReadOnly(backend, true), (backend) => setReadOnly(backend, false)],
};

function declare(backend) {
  afterEach(async () => {
    backend.server.thaw();
    await backend.server.start();
  });

  async function warm(options, port) {
    const store = watched((await backend.connect(port)).store);
    const idempotency = instanceOn(store, options);
    await retried(() => idempotency.run(newCall(), () => 1));
    return { idempotency, store };
  }

  describe.each(Object.entries(FAULTS))('a store that is %s', (_, [strike, mend]) => {
    it('refuses without running, then or later, leaves no claim behind, and resumes by itself', async () => {
      const { idempotency } = await warm(HASTY);
      const [calls, refusedWork] = [Array.from({ length: 100 }, () => newCall()), vi.fn()];
      await strike(backend);
      const answers = await Promise.all(calls.map((call) => answerOf(idempotency.run(call, refusedWork))));
      const token = await answerOf(idempotency.tokens.issue({ scope: 1 }));
      await mend(backend);
      expect(new Set([...answers, token])).toEqual(new Set(['store-unavailable']));
      const retries = calls.map((call) => retried(() => idempotency.run(call, ({ number }) => number)));
      expect(new Set(await Promise.all(retries))).toEqual(new Set([1]));
      expect(refusedWork).not.toHaveBeenCalled();
    });

    it('when the work ends still answers, and gets the result or the release later', async () => {
      const { idempotency } = await warm(HASTY);
      const [done, failed] = [newCall(), newCall()];
      const running = [await beginRun(idempotency, done), await beginRun(idempotency, failed)];
      await strike(backend);
      const answers = await Promise.all([running[0].finish('result'), running[1].fail()]);
      const meanwhile = await answerOf(idempotency.run(done, failing));
      await mend(backend);
      expect([...answers, meanwhile]).toEqual(['result', 'failed', 'result']);
      await idempotency.close({ timeoutMs: 45_000 });
      expect(await retried(() => backend.instance().run(done, failing))).toBe('result');
      expect(await backend.instance().run(failed, () => 'retried')).toBe('retried');
    });
  });

  it('sends a silent store a bounded share of the requests that it refuses', async () => {
    const { idempotency, store } = await warm(HASTY);
    backend.server.freeze();
    for (let wave = 0; wave < 3; wave++) {
      await Promise.all(Array.from({ length: 3000 }, () => answerOf(idempotency.run(newCall(), failing))));
    }
    expect(store.batches.flat().length).toBeLessThan(1000);
  });

  it('writes results and live leases into a store that came back empty', async () => {
    const { idempotency } = await warm({ storeTimeoutMs: 300, leaseMs: 1000 });
    const [done, slow] = [newCall(), newCall()];
    const running = [await beginRun(idempotency, done), await beginRun(idempotency, slow)];
    if (backend.kind === 'redis') await backend.server.call('FLUSHALL');
    else await backend.handle.query('DROP SCHEMA public CASCADE; CREATE SCHEMA public');
    await backend.server.kill();
    expect(await running[0].finish('result')).toBe('result');
    await backend.server.start();
    await until(async () => (await idempotency.inspect(slow)).state === 'processing', 20_000);
    await until(async () => (await backend.instance().inspect(done)).result === 'result');
    expect(await running[1].finish('slow')).toBe('slow');
  });

  it('does not take over from a live owner whose lease lapsed in an outage', async () => {
    const [owner, rival, call] = [watched(backend.store), watched(backend.store), newCall({ leaseMs: 100 })];
    const running = await beginRun(instanceOn(owner), call);
    const other = instanceOn(rival, { leaseMs: HOUR_MS });
    owner.down = rival.down = true;
    await until(async () => (await backend.instance().inspect(locate(call))).state === 'lapsed');
    expect(await answerOf(other.run(locate(call), failing))).toBe('store-unavailable');
    owner.down = rival.down = false;
    expect(await answerOf(other.run(locate(call), failing))).toBe('in-progress');
    expect(await running.finish('result')).toBe('result');
  });

  describe('a reply that is lost', () => {
    async function throughProxy(options) {
      const proxy = await startProxy(backend.server.port);
      onTestFinished(proxy.stop);
      return { proxy, ...(await warm({ leaseMs: HOUR_MS, ...options }, proxy.port)) };
    }
    /** The next request that writes a record in this phase. */
    const firstWith = (proxy, phase) => {
      const before = proxy.faults;
      return ({ request }) => proxy.faults === before && new RegExp(`1${phase}[\\w-]{24}1:`).test(request.toString());
    };

    it('to a claim makes one run, and no 409 against itself', async () => {
      const [{ proxy, idempotency }, call, work] = [await throughProxy(), newCall(), countedWork()];
      proxy.drop(firstWith(proxy, 'P'));
      // ioredis resends, and pg does not.
      expect(await answerOf(idempotency.run(call, work))).toBe(
        backend.kind === 'redis' ? 'run 1' : 'store-unavailable',
      );
      expect([await retried(() => idempotency.run(call, work)), proxy.faults]).toEqual(['run 1', 1]);
    });

    it('to a result changes nothing', async () => {
      const [{ proxy, idempotency }, call, work] = [await throughProxy(), newCall(), countedWork()];
      proxy.drop(firstWith(proxy, 'C'));
      expect([await idempotency.run(call, work), await backend.instance().run(call, work)]).toEqual(['run 1', 'run 1']);
      expect(proxy.faults).toBe(1);
    });

    it('to the spending of a token burns no token', async () => {
      const { proxy, idempotency } = await throughProxy();
      const token = await idempotency.tokens.issue({ scope: 1 });
      const consume = () => idempotency.tokens.consume(token, { scope: 1 });
      proxy.drop(firstWith(proxy, 'C'));
      await until(consume);
      expect([await consume(), proxy.faults]).toEqual([false, 1]);
    });

    it('until after the timeout starts no work, and its claim is taken back', async () => {
      const [{ proxy, idempotency }, call, work] = [await throughProxy(HASTY), newCall(), countedWork()];
      proxy.delay(1000, firstWith(proxy, 'P'));
      expect(await answerOf(idempotency.run(call, failing))).toBe('store-unavailable');
      expect(await retried(() => backend.instance().run(call, work))).toBe('run 1');
    });

    it('while its process is frozen starts no work that another has since done', async () => {
      const { proxy } = await throughProxy();
      const url = backend.server.url.replace(`:${backend.server.port}`, `:${proxy.port}`);
      const [worker, call] = [await startWorker({ ...backend, server: { url } }), newCall({ leaseMs: 200 })];
      const isClaim = firstWith(proxy, 'P');
      proxy.delay(1, (exchange) => isClaim(exchange) && !worker.freeze());
      const storm = worker.ask({ command: 'storm', call, copies: 1 });
      await until(() => proxy.faults);
      expect(await retried(() => backend.instance().run(call, ({ number }) => number))).toBe(2);
      worker.thaw();
      expect(await storm).toEqual({ answers: [2], runs: 0 });
    });
  });
}

onStores(NETWORKED, declare, { durable: true });
