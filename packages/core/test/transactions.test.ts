import { once } from 'node:events';
import { createServer } from 'node:http';
import { memoryStore } from '@onceward/store-memory';
import { beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { instanceOn, locate, newCall, onStores, SQL } from './support/backends.js';
import { sql } from './support/connect.mjs';
import { answerOf, beginRun, failing, recordOf, refusal, retried, watched } from './support/work.js';
import { startWorker } from './support/workers.js';

const HOUR_MS = 3_600_000;

/** Work that writes one row and then calls `next`; synchronously on SQLite. */
function order(next = () => 'ordered') {
  return (tx, { key }) => sql(tx, 'INSERT INTO orders VALUES ($1)', key)?.then(next) ?? next();
}

/** A payment provider that honours keys. */
async function startProvider() {
  const charges = new Set();
  const server = createServer((request, response) => response.end(`charge ${charges.add(request.url).size}`));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return { charges, url: `http://127.0.0.1:${server.address().port}` };
}

onStores(SQL, (backend) => {
  beforeAll(async () => {
    // No unique key: only Onceward keeps a row from being doubled.
    for (const table of ['orders', 'receipts']) await sql(backend.handle, `CREATE TABLE ${table} (key text)`);
  });
  const rows = async ({ key }, table = 'orders') =>
    (await sql(backend.handle, `SELECT 1 FROM ${table} WHERE key = $1`, key)).length;

  describe('transact', () => {
    it('commits once for 60 duplicates on three connections', async () => {
      const stores = await Promise.all([1, 2, 3].map(async () => (await backend.connect()).store));
      const call = newCall();
      const duplicates = Array.from({ length: 60 }, (_, index) =>
        retried(() => instanceOn(stores[index % 3]).transact(call, order())),
      );
      expect([...new Set(await Promise.all(duplicates)), await rows(call)]).toEqual(['ordered', 1]);
      expect(await answerOf(backend.instance().transact({ ...call, payload: 2 }, failing))).toBe('mismatch');
    });

    it('keeps neither row nor record when the work throws', async () => {
      const [idempotency, call] = [backend.instance(), newCall()];
      expect(await answerOf(idempotency.transact(call, order(failing)))).toBe('failed');
      expect([await rows(call), await idempotency.inspect(call)]).toEqual([0, undefined]);
      expect([await idempotency.transact(call, order()), await rows(call)]).toEqual(['ordered', 1]);
    });

    it('commits once when the result cannot be kept', async () => {
      const [idempotency, call] = [backend.instance({ maxResultBytes: 2 }), newCall()];
      const answers = [await idempotency.transact(call, order()), await answerOf(idempotency.transact(call, order()))];
      expect([...answers, await rows(call)]).toEqual(['ordered', 'result-not-kept', 1]);
    });

    it('refuses work that ends the transaction itself, and records nothing', async () => {
      const [idempotency, call] = [backend.instance(), newCall()];
      const work = (tx, attempt) => order(() => sql(tx, 'ROLLBACK') ?? 0)(tx, attempt);
      await expect(idempotency.transact(call, work)).rejects.toMatchObject(refusal('invalid-setup', /own transaction/));
      expect(await idempotency.inspect(call)).toBeUndefined();
    });

    it('neither skips nor repeats a step whose writes were rolled back', async () => {
      const [idempotency, call, write] = [backend.instance(), newCall(), vi.fn(order())];
      const work = (last) => (tx, attempt) =>
        attempt.step('outer', () => attempt.step('inner', () => write(tx, attempt))).then(last);
      const answers = [];
      for (const last of [failing, String]) answers.push(await answerOf(idempotency.transact(call, work(last))));
      expect([...answers, write.mock.calls.length, await rows(call)]).toEqual(
        backend.kind === 'sqlite' ? ['invalid-setup', 'invalid-setup', 0, 0] : ['failed', 'result-not-kept', 1, 0],
      );
    });

    it('does not move to the fallback while the store is down', async () => {
      const store = Object.assign(watched(backend.store), { down: true });
      const idempotency = instanceOn(store, { fallback: memoryStore() });
      expect(await answerOf(idempotency.transact(newCall(), failing))).toBe('store-unavailable');
      expect(await answerOf(idempotency.run(newCall(), ({ transact }) => transact('a', failing)))).toBe(
        'store-unavailable',
      );
    });
  });

  describe('attempt.transact', () => {
    it('is not repeated by a retry after a later failure', async () => {
      const call = newCall();
      const work = (last) => (attempt) => attempt.transact('order', (tx) => order()(tx, attempt)).then(last);
      expect(await answerOf(backend.instance().run(call, work(failing)))).toBe('failed');
      expect([await backend.instance().run(call, work(String)), await rows(call)]).toEqual(['ordered', 1]);
    });

    it('rolls back for an owner that has lost its lease', async () => {
      const call = newCall({ leaseMs: HOUR_MS, ttlMs: HOUR_MS });
      const { attempt, fail } = await beginRun(backend.instance(), call);
      const record = await recordOf(backend.store, call, failing);
      await record.write((await record.read()).data, HOUR_MS);
      await backend.instance().transact(call, order());
      expect(await answerOf(attempt.transact('order', (tx) => order()(tx, attempt)))).toBe('in-progress');
      await fail();
      expect([await rows(call), attempt.signal.aborted]).toEqual([1, true]);
      expect(await backend.instance().inspect(locate(call))).toMatchObject({ state: 'completed', attempt: 2 });
    });

    it('makes one order, one charge and one receipt with a crash in and after each step', async () => {
      const [provider, call] = [await startProvider(), newCall({ leaseMs: 200 })];
      const crashes = ['orders', 'payment', 'receipts'].flatMap((step) => [`inside ${step}`, `after ${step}`]);
      const answers = [];
      for (const crashAt of [...crashes, 'nowhere']) {
        const worker = await startWorker(backend);
        answers.push(await retried(() => worker.ask({ command: 'checkout', call, provider: provider.url, crashAt })));
      }
      const result = { order: 'orders row', charge: 'charge 1', receipt: 'receipts row', number: 7 };
      expect(answers).toEqual([...crashes.map(() => 'died'), result]);
      expect([await rows(call), provider.charges.size, await rows(call, 'receipts')]).toEqual([1, 1, 1]);
    });
  });
});

it('refuses transactions on a store that has none, before anything is written', async () => {
  const [store, work] = [watched(memoryStore()), vi.fn()];
  const noTransactions = refusal('invalid-setup', /no transactions.*postgresStore/);
  await expect(instanceOn(store).transact(newCall(), work)).rejects.toMatchObject(noTransactions);
  expect(() => instanceOn(store).join({}, newCall(), work)).toThrow(expect.objectContaining(noTransactions));
  expect(store.batches).toEqual([]);
  await expect(instanceOn(store).run(newCall(), ({ transact }) => transact('a', work))).rejects.toMatchObject(
    noTransactions,
  );
  expect(work).not.toHaveBeenCalled();
});
