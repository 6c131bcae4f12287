import { join } from 'node:path';
import { tempDir, until } from '@onceward/services';
import { sqliteStore } from '@onceward/store-sqlite';
import Database from 'better-sqlite3';
import { afterAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { instanceOn, newCall } from '../../core/test/support/backends.js';
import { answerOf, countedWork, failing, refusal, retried, watched } from '../../core/test/support/work.js';
import { startWorker } from '../../core/test/support/workers.js';

const dir = tempDir('sqlite');
afterAll(dir.remove);
const newPath = () => join(dir.path, `${newCall().key}.db`);
const refused = (message) => expect.objectContaining(refusal('invalid-setup', message));

/** A store on the user's own connection, beside a table of theirs. */
function open(path = newPath(), options = {}) {
  const database = new Database(path);
  database.exec('CREATE TABLE IF NOT EXISTS orders (key TEXT)');
  const store = watched(sqliteStore({ database }));
  onTestFinished(() => void [store.close(), database.close()]);
  const count = (table = 'orders') => database.prepare(`SELECT count(*) FROM ${table}`).pluck().get();
  const order = () => database.prepare("INSERT INTO orders VALUES ('order')").run().changes;
  return { path, database, store, count, order, idempotency: instanceOn(store, options) };
}

describe('the file', () => {
  it('is created and migrated by six processes at once', async () => {
    const [backend, call] = [{ kind: 'sqlite', server: { url: newPath() } }, newCall()];
    const storm = async () => (await startWorker(backend)).ask({ command: 'storm', call, copies: 1 });
    const storms = await Promise.all(Array.from({ length: 6 }, storm));
    expect(storms.filter(({ runs }) => runs)).toHaveLength(1);
    for (const { answers } of storms) expect(answers[0]).toMatch(/^run 1|^in-progress/);
  });

  it('is synced at every commit, also in WAL mode', async () => {
    const own = instanceOn(sqliteStore({ path: newPath() }));
    const settings = (tx) => ['journal_mode', 'synchronous'].map((name) => tx.pragma(name, { simple: true }));
    expect(await own.transact(newCall(), settings)).toEqual(['wal', 2]);
    await own.close();
    const { database, idempotency } = open();
    database.pragma('journal_mode = WAL');
    expect(await idempotency.transact(newCall(), settings)).toEqual(['wal', 2]);
  });

  it('gets small pages if it is new, and a log of 40 MiB whatever its pages', async () => {
    const { path, database } = open();
    expect(database.pragma('page_size', { simple: true })).toBe(4096);
    const settings = (tx) => ['page_size', 'wal_autocheckpoint'].map((name) => tx.pragma(name, { simple: true }));
    for (const [file, expected] of [
      [newPath(), [2048, 20_480]],
      [path, [4096, 10_240]],
    ]) {
      const own = instanceOn(sqliteStore({ path: file }));
      expect(await own.transact(newCall(), settings)).toEqual(expected);
      await own.close();
    }
  });

  it('is refused once a later release has migrated it', () => {
    const { path, database } = open();
    database.exec('INSERT INTO onceward_migrations VALUES (999)');
    expect(() => sqliteStore({ path })).toThrow(refused(/later release/));
  });

  it('is swept of expired rows only', async () => {
    const { idempotency, count } = open();
    const live = newCall();
    await idempotency.run(live, () => 'live');
    await Promise.all(Array.from({ length: 12_000 }, () => idempotency.run(newCall({ ttlMs: 1 }), () => 1)));
    await until(() => count('onceward_records') === 1);
    expect(await idempotency.run(live, failing)).toBe('live');
  });

  it('takes one commit for the operations of one turn', async () => {
    const { idempotency, database } = open();
    const exec = vi.spyOn(database, 'exec');
    await Promise.all(Array.from({ length: 64 }, () => idempotency.run(newCall(), () => 1)));
    expect(exec.mock.calls.filter(([sql]) => sql === 'COMMIT')).toHaveLength(2);
  });

  it('refuses new keys when it is full, and still replays', async () => {
    const { idempotency, database } = open();
    const done = newCall();
    await idempotency.run(done, () => 'done');
    database.pragma('max_page_count = 1');
    await until(async () => (await answerOf(idempotency.run(newCall(), () => 1))) === 'store-unavailable');
    expect(await idempotency.run(done, failing)).toBe('done');
    database.pragma('max_page_count = 100000');
    await idempotency.close();
  });

  it('refuses new keys while it is read-only', async () => {
    const [{ idempotency, database }, call] = [open(), newCall()];
    database.pragma('query_only = true');
    await expect(idempotency.run(call, failing)).rejects.toMatchObject(refusal('store-unavailable', /readonly/));
    database.pragma('query_only = false');
    expect(await idempotency.run(call, () => 'ran')).toBe('ran');
  });

  it.each([{}, { path: 'a', database: new Database() }, { path: '' }, { database: {} }, { file: 'a' }])(
    'is not %j',
    (options) => {
      expect(() => sqliteStore(options)).toThrow(refused(/path|database/));
    },
  );
});

describe.each(['WAL', 'DELETE'])('while another connection holds the lock, in journal mode %s', (mode) => {
  function locked(options) {
    const first = open(undefined, options);
    first.database.pragma(`journal_mode = ${mode}`);
    const second = open(first.path);
    // A busy wait would block this process, and with it the holder of the lock, for longer than the test may last.
    first.database.pragma('busy_timeout = 7000');
    second.database.exec('BEGIN EXCLUSIVE');
    return { ...first, unlock: () => second.database.exec('COMMIT') };
  }

  it('waits without blocking the event loop', async () => {
    const { idempotency, store, unlock } = locked();
    const answer = idempotency.run(newCall(), () => 'ran');
    await until(() => store.batches.length);
    unlock();
    expect(await answer).toBe('ran');
  });

  it('gives up at the timeout, with no run and no claim left behind', async () => {
    const [{ idempotency, unlock }, call, work] = [
      locked({ storeTimeoutMs: 100, leaseMs: 3_600_000 }),
      newCall(),
      countedWork(),
    ];
    expect(await answerOf(idempotency.run(call, work))).toBe('store-unavailable');
    unlock();
    expect(await retried(() => idempotency.run(call, work))).toBe('run 1');
  });
});

describe('transactions', () => {
  it('refuse async work before anything is written', async () => {
    const { idempotency, store, order, count } = open();
    await expect(idempotency.transact(newCall(), async () => order())).rejects.toEqual(refused(/synchronous/));
    expect(store.batches).toEqual([]);
    await expect(idempotency.transact(newCall(), () => Promise.resolve(order()))).rejects.toEqual(
      refused(/synchronous/),
    );
    expect([count(), count('onceward_records')]).toEqual([0, 0]);
  });

  it("join the user's, and commit or roll back with it", () => {
    const [{ idempotency, database, order, count }, call] = [open(), newCall()];
    const joined = database.transaction((after = (value) => value) => after(idempotency.join(database, call, order)));
    expect(() => joined(failing)).toThrow('failed');
    expect([count(), count('onceward_records')]).toEqual([0, 0]);
    expect([joined(), joined.immediate(), count()]).toEqual([1, 1, 1]);
  });

  it('undo joined work that throws, though the user goes on to commit', () => {
    const { idempotency, database, order, count } = open();
    database.transaction(() => {
      order();
      expect(() => idempotency.join(database, newCall(), () => failing(order()))).toThrow('failed');
    })();
    expect([count(), count('onceward_records')]).toEqual([1, 0]);
  });

  it('refuse to join no transaction, another connection or async work', () => {
    const [{ idempotency, database, order, count }, other] = [open(), open()];
    expect(() => idempotency.join(database, newCall(), order)).toThrow(refused(/no transaction is open/));
    database.transaction(() => {
      expect(() => idempotency.join(other.database, newCall(), order)).toThrow(refused(/same connection/));
      expect(() => idempotency.join(database, newCall(), async () => order())).toThrow(refused(/synchronous/));
    })();
    expect(count()).toBe(0);
  });

  it("lose no other key's record to the user's rollback on the same connection", async () => {
    const [{ idempotency, database, store }, call] = [open(), newCall()];
    database.exec('BEGIN');
    const answer = idempotency.run(call, () => 'first');
    await until(() => store.batches.length);
    database.exec('ROLLBACK');
    expect([await answer, await idempotency.run(call, failing)]).toEqual(['first', 'first']);
  });
});
