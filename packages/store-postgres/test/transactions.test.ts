import { setTimeout as sleep } from 'node:timers/promises';
import { startProxy } from '@onceward/services';
import { postgresStore } from '@onceward/store-postgres';
import { CompiledQuery, Kysely, PostgresDialect } from 'kysely';
import pg from 'pg';
import { beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { instanceOn, locate, newCall, useBackend } from '../../core/test/support/backends.js';
import {
  answerOf,
  begin,
  countedWork,
  deferred,
  failing,
  refusal,
  retried,
  watched,
} from '../../core/test/support/work.js';

const backend = useBackend('postgres');
beforeAll(() => backend.handle.query('CREATE TABLE orders (key text)'));

const rows = async ({ key }) => (await backend.handle.query('SELECT FROM orders WHERE key = $1', [key])).rowCount;
const order = (tx, { key }) => tx.query('INSERT INTO orders VALUES ($1)', [key]).then(() => 'ordered');
const beginTransact = (idempotency, call) => begin((work) => idempotency.transact(call, work));
const refused = (message) => expect.objectContaining(refusal('invalid-setup', message));

function open(poolOptions) {
  const pool = new pg.Pool({ connectionString: backend.server.url, ...poolOptions });
  const store = postgresStore({ pool });
  onTestFinished(() => Promise.all([store.close(), pool.end()]));
  return store;
}

async function transaction(begin = 'BEGIN') {
  const client = await backend.handle.connect();
  onTestFinished(() => client.release(true));
  await client.query(begin);
  return client;
}

describe('transact', () => {
  it.each([
    ['its lease, under REPEATABLE READ', 'repeatable\\ read', 60_000],
    ['its lease and its ttlMs together', 'read\\ committed', 200],
  ])('runs once in a transaction that is longer than %s', async (_, isolation, ttlMs) => {
    const idempotency = instanceOn(open({ options: `-c default_transaction_isolation=${isolation}` }));
    const call = newCall({ leaseMs: 600, ttlMs });
    const first = await beginTransact(idempotency, call);
    await order(first.tx, call);
    for (let look = 0; look < 14; look++) {
      await sleep(100);
      expect(await answerOf(backend.instance().transact(call, failing))).toBe('in-progress');
      expect(await idempotency.inspect(locate(call))).toMatchObject({ state: 'processing' });
    }
    expect([await first.finish('first'), await rows(call)]).toEqual(['first', 1]);
  });

  it('commits each once with more transactions than connections, queued for longer than their lease', async () => {
    const idempotency = instanceOn(open({ max: 2 }), { leaseMs: 800 });
    const calls = Array.from({ length: 30 }, () => newCall());
    const work = vi.fn((tx, attempt) => sleep(100).then(() => order(tx, attempt)));
    const answers = await Promise.all(
      [...calls, ...calls].map((call) => retried(() => idempotency.transact(call, work))),
    );
    expect(new Set([...answers, ...(await Promise.all(calls.map(rows)))])).toEqual(new Set(['ordered', 1]));
    expect(work).toHaveBeenCalledTimes(30);
  });

  it('rolls back for an owner that lost its lease, and gives it the answer that stands', async () => {
    const [store, call] = [watched(backend.store), newCall({ leaseMs: 100 })];
    const first = await beginTransact(instanceOn(store, { afterCrash: 'hold' }), call);
    await order(first.tx, call);
    store.down = true;
    expect(await retried(() => backend.instance({ afterCrash: 'hold' }).transact(call, order))).toBe('ordered');
    expect([await first.finish('late'), await rows(call)]).toEqual(['ordered', 1]);
    store.down = false;
  });

  it('records nothing when the work swallows the failure of a query, or the commit fails', async () => {
    await backend.handle.query('CREATE TABLE seats (seat int UNIQUE DEFERRABLE INITIALLY DEFERRED)');
    for (const sql of ['SELECT 1 / 0', 'INSERT INTO seats VALUES (1), (1)']) {
      const call = newCall();
      const work = (tx) => order(tx, call).then(() => tx.query(sql).then(String, String));
      await expect(backend.instance().transact(call, work)).rejects.toThrow(/aborted|duplicate key/);
      expect([await rows(call), await backend.instance().inspect(call)]).toEqual([0, undefined]);
    }
  });

  it('records nothing for work that rolled back and began again', async () => {
    const call = newCall();
    const work = (tx) => order(tx, call).then(() => tx.query('SELECT 1; ROLLBACK; BEGIN').then(String));
    await expect(backend.instance().transact(call, work)).rejects.toEqual(refused(/own transaction/));
    expect([await backend.instance().transact(call, order), await rows(call)]).toEqual(['ordered', 1]);
  });

  it.each(['COMMIT', '\n end;', 'Rollback', 'abort work', '/* a */ COMMIT', '-- a\nROLLBACK', "SELECT 'a'; COMMIT;"])(
    'refuses %j and all after it, unsent',
    async (ending) => {
      const call = newCall();
      const work = async (tx) => {
        await order(tx, call);
        await tx.query({ text: ending }).catch(String);
        await order(tx, call).catch(String);
      };
      await expect(backend.instance().transact(call, work)).rejects.toEqual(refused(/own transaction/));
      expect([await rows(call), await backend.instance().inspect(call)]).toEqual([0, undefined]);
    },
  );

  it("allows the work's own savepoints, and an ORM around the client", async () => {
    const call = newCall();
    await backend.instance().transact(call, async (tx) => {
      expect(tx).toBeInstanceOf(pg.Client);
      await tx.query('SAVEPOINT a');
      for (const undo of ['ROLLBACK  TO a', 'rollback work to savepoint a']) {
        await order(tx, call);
        await tx.query(undo);
      }
      await tx.query(`SELECT '; commit', E'\\'; commit', $a$; commit$a$ AS "; commit"; RESET ALL -- ; commit`);
      const db = new Kysely({ dialect: new PostgresDialect({ pool: { connect: async () => tx } }) });
      await db.insertInto('orders').values({ key: call.key }).execute();
    });
    expect(await rows(call)).toBe(1);
  });

  it.each(['fail', 'finish'])('refuses a query that comes after the work (%s), in each form', async (ending) => {
    const call = newCall();
    const running = await beginTransact(backend.instance(), call);
    await running[ending]();
    const over = refused(/is over/);
    await expect(order(running.tx, call)).rejects.toEqual(over);
    expect(await new Promise((resolve) => running.tx.query('SELECT 1', resolve))).toEqual(over);
    expect(await new Promise((callback) => running.tx.query({ text: 'SELECT 1', callback }))).toEqual(over);
    expect(() => running.tx.query(new pg.Query('SELECT 1'))).toThrow(over);
    expect(await rows(call)).toBe(0);
  });

  it.each(['SELECT FROM orders FOR\n  UPDATE', 'SELECT \'; delete from a\' AS "call" /* (update a) */ -- ; call a'])(
    'keeps a step that only read, beside its writes, when it rolls back: %j',
    async (read) => {
      const [call, charge] = [newCall(), countedWork()];
      const work = (last) => async (tx, attempt) => {
        const ordered = deferred();
        const charging = attempt.step('charge', () => ordered.promise.then(() => tx.query(read)).then(charge));
        ordered.resolve(await order(tx, call));
        return charging.then(last);
      };
      expect(await answerOf(backend.instance().transact(call, work(failing)))).toBe('failed');
      expect([await backend.instance().transact(call, work(String)), await rows(call)]).toEqual(['run 1', 1]);
    },
  );

  it.each([
    ['a WITH', (tx) => tx.query('WITH a AS (DELETE FROM orders WHERE false) SELECT 1').then(String)],
    ['a callback', (tx) => new Promise((resolve) => tx.query('SELECT 1', () => resolve(order(tx, newCall()))))],
    // biome-ignore lint/suspicious/noThenProperty: like the builder of an ORM, it runs when it is awaited
    ['a builder', (tx) => ({ then: (resolve) => resolve(order(tx, newCall())) })],
  ])('does not skip a step that wrote in %s, after a rollback', async (_, write) => {
    const call = newCall();
    const send = (last) => backend.instance().transact(call, (tx, { step }) => step('a', () => write(tx)).then(last));
    expect([await answerOf(send(failing)), await answerOf(send(String))]).toEqual(['failed', 'result-not-kept']);
  });

  it('takes a literal with millions of escapes', async () => {
    const work = (tx) =>
      tx.query(`SELECT length(${pg.escapeLiteral('\\'.repeat(5e6))})`).then(({ rows }) => rows[0].length);
    expect(await backend.instance().transact(newCall(), work)).toBe(5e6);
  });

  it('commits a step that writes, if nothing fails', async () => {
    const call = newCall();
    const work = (tx, { step }) => step('order', () => order(tx, call));
    expect([await backend.instance().transact(call, work), await rows(call)]).toEqual(['ordered', 1]);
  });

  it("passes on the timeout of the work's own query", async () => {
    const [key, holder, call] = [7001, await transaction(), newCall()];
    await holder.query('SELECT pg_advisory_xact_lock($1)', [key]);
    const stuck = { text: 'SELECT pg_advisory_xact_lock($1)', values: [key], query_timeout: 50 };
    const idempotency = backend.instance({ storeTimeoutMs: 1000 });
    expect(await answerOf(idempotency.transact(call, (tx) => tx.query(stuck)))).toBe('Query read timeout');
    expect(await retried(() => idempotency.transact(call, order))).toBe('ordered');
  });

  it('names the rights that a role of the work lacks', async () => {
    await backend.handle.query('CREATE ROLE tenant');
    const work = (tx) => tx.query('SET LOCAL ROLE tenant').then(String);
    await expect(backend.instance().transact(newCall(), work)).rejects.toEqual(refused(/role.*onceward_records/));
  });

  it('limits how long it may idle from the write of its record on, and not in the work', async () => {
    const limit = "current_setting('idle_in_transaction_session_timeout')";
    await backend.handle.query(`
      CREATE TABLE limits (in_work text, at_commit text);
      CREATE FUNCTION note_limit() RETURNS trigger LANGUAGE plpgsql AS
        $$ BEGIN UPDATE limits SET at_commit = ${limit}; RETURN NULL; END $$;
      CREATE CONSTRAINT TRIGGER noted AFTER INSERT ON limits INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION note_limit()`);
    const work = (tx) => tx.query(`INSERT INTO limits VALUES (${limit})`).then(String);
    await backend.instance({ storeTimeoutMs: 7000 }).transact(newCall(), work);
    expect((await backend.handle.query('TABLE limits')).rows).toEqual([{ in_work: '0', at_commit: '7s' }]);
  });

  it('survives the loss of its connection in the middle of the work', async () => {
    const call = newCall();
    const first = await beginTransact(backend.instance(), call);
    await order(first.tx, call);
    await backend.handle.query('SELECT pg_terminate_backend($1, 30000)', [first.tx.processID]);
    expect(await first.finish('first')).toBe('store-unavailable');
    expect([await backend.instance().transact(call, order), await rows(call)]).toEqual(['ordered', 1]);
  });

  it.each([
    ['transact', (idempotency, call) => idempotency.transact(call, order)],
    [
      'attempt.transact',
      (idempotency, call) => idempotency.run(call, ({ transact }) => transact('a', (tx) => order(tx, call))),
    ],
  ])('commits once when the reply to the COMMIT of %s is lost', async (_, send) => {
    const [proxy, call] = [await startProxy(backend.server.port), newCall()];
    onTestFinished(proxy.stop);
    const idempotency = instanceOn((await backend.connect(proxy.port)).store);
    proxy.drop(({ request }) => proxy.faults === 0 && request.includes('COMMIT\0'));
    expect([await retried(() => send(idempotency, call)), await rows(call), proxy.faults]).toEqual(['ordered', 1, 1]);
  });

  it.each(['BEGIN;', 'set_config', 'COMMIT\0'])(
    'gives up when %j goes unanswered, and commits once',
    async (statement) => {
      const [proxy, call] = [await startProxy(backend.server.port), newCall()];
      onTestFinished(proxy.stop);
      const idempotency = instanceOn((await backend.connect(proxy.port)).store, { storeTimeoutMs: 500 });
      await retried(() => idempotency.run(newCall(), () => 1));
      proxy.silence(({ request }) => proxy.faults === 0 && request.includes(statement));
      expect(await answerOf(idempotency.transact(call, order))).toBe('store-unavailable');
      expect([await retried(() => idempotency.transact(call, order)), await rows(call)]).toEqual(['ordered', 1]);
    },
  );
});

describe('join', () => {
  const join = (tx, call, work = () => order(tx, call)) => backend.instance().join(tx, call, work);

  it('commits and rolls back with a Kysely transaction', async () => {
    const [db, call] = [new Kysely({ dialect: new PostgresDialect({ pool: backend.handle }) }), newCall()];
    const place = (after = String) =>
      db.transaction().execute(async (trx) => {
        const tx = { query: (sql, values) => trx.executeQuery(CompiledQuery.raw(sql, values)) };
        const insert = () => trx.insertInto('orders').values({ key: call.key }).returning('key').executeTakeFirst();
        return after((await join(tx, call, insert)).key);
      });
    expect([await answerOf(place(failing)), await rows(call), await backend.instance().inspect(call)]).toEqual([
      'failed',
      0,
      undefined,
    ]);
    const answers = await Promise.all(Array.from({ length: 30 }, () => retried(place)));
    expect([...new Set(answers), await rows(call)]).toEqual([call.key, 1]);
  });

  it('stalls no other key while its transaction stays open, and its duplicates do not wait', async () => {
    const [tx, call, idempotency] = [await transaction(), newCall(), backend.instance()];
    await join(tx, call);
    const batch = [newCall(), call, newCall()].map((next) => answerOf(idempotency.run(next, () => 'ran')));
    expect(await Promise.all(batch)).toEqual(['ran', 'in-progress', 'ran']);
    await tx.query('COMMIT');
    expect(await idempotency.run(call, failing)).toBe('ordered');
  });

  it('runs no work in a REPEATABLE READ transaction that began before a duplicate committed', async () => {
    const [tx, call] = [await transaction('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1'), newCall()];
    await backend.instance().transact(call, order);
    await expect(join(tx, call, failing)).rejects.toMatchObject({ code: '40001' });
  });

  it('undoes work that throws, and lets the transaction go on', async () => {
    const [tx, failed, next] = [await transaction(), newCall(), newCall()];
    expect(await answerOf(join(tx, failed, () => order(tx, failed).then(() => tx.query('SELECT 1 / 0'))))).toMatch(
      /zero/,
    );
    expect([await join(tx, next), await join(tx, next)]).toEqual(['ordered', 'ordered']);
    await tx.query('COMMIT');
    expect([await rows(failed), await rows(next), await backend.instance().inspect(failed)]).toEqual([0, 1, undefined]);
  });

  describe('whose work times out in a query', () => {
    async function timeOut(storeTimeoutMs, wrap = (tx) => tx) {
      const [holder, call, timedOut] = [await transaction(), newCall(), deferred()];
      const lock = ['SELECT pg_advisory_xact_lock(hashtext($1))', [call.key]];
      await holder.query(...lock);
      const tx = new pg.Client({ connectionString: backend.server.url, query_timeout: 500 });
      await tx.connect();
      onTestFinished(() => tx.end());
      await tx.query('BEGIN');
      const work = () => order(tx, call).then(() => tx.query(...lock).finally(timedOut.resolve));
      const answer = answerOf(backend.instance({ storeTimeoutMs }).join(wrap(tx), call, work));
      await timedOut.promise;
      return { tx, call, answer, unlock: () => holder.query('COMMIT') };
    }

    const wrappingErrors = (tx) => ({
      query: (sql, values) => tx.query(sql, values).catch((cause) => Promise.reject(new Error('Failed', { cause }))),
    });

    it.each([
      ['a client', undefined],
      ['an ORM', wrappingErrors],
    ])('is undone once that query has ended, with %s', async (_, wrap) => {
      const { tx, call, answer, unlock } = await timeOut(30_000, wrap);
      // Behind the first try at undoing, so that has timed out too.
      await tx.query('SELECT 1').catch(String);
      await tx.query('SELECT 1').catch(String);
      await unlock();
      expect(await answer).toBe('Query read timeout');
      expect((await tx.query('COMMIT')).command).toBe('COMMIT');
      expect([await rows(call), await backend.instance().inspect(call)]).toEqual([0, undefined]);
    });

    it('cannot be committed if that query does not end', async () => {
      const { tx, call, answer, unlock } = await timeOut(100);
      expect(await answer).toBe('store-unavailable');
      await unlock();
      await expect(tx.query('COMMIT')).rejects.toThrow(/closed|not queryable/);
      expect([await rows(call), await backend.instance().inspect(call)]).toEqual([0, undefined]);
    });
  });

  it('is awaited by close', async () => {
    const [tx, idempotency] = [await transaction(), instanceOn(open())];
    const running = await begin((work) => idempotency.join(tx, newCall(), work));
    await expect(idempotency.close({ timeoutMs: 1 })).rejects.toThrow(/1 request/);
    expect(await running.finish('joined')).toBe('joined');
    await idempotency.close();
  });

  it("never lets one join's rollback take another's row", async () => {
    const [tx, good, bad] = [await transaction(), newCall(), newCall()];
    const wrapped = () => ({ query: (sql, values) => tx.query(sql, values) });
    const first = await begin((work) => join(wrapped(), good, work));
    // The first one's row is written while the second is under way.
    const second = await answerOf(join(wrapped(), bad, () => order(tx, good).then(failing)));
    if (second === 'invalid-setup') await order(tx, good);
    const answers = [second, await first.finish('ordered')];
    await tx.query('COMMIT');
    expect([...answers, await rows(good)]).toEqual(['invalid-setup', 'ordered', 1]);
  });

  it('records nothing for work that rolled the transaction back', async () => {
    const [tx, call] = [await transaction(), newCall()];
    const answer = await join(tx, call, () =>
      order(tx, call)
        .then(() => tx.query('ROLLBACK'))
        .then(String),
    ).catch((error) => error);
    expect(await backend.instance().inspect(call)).toBeUndefined();
    expect(answer).toEqual(refused(/transaction/));
  });

  it('refuses misuse before anything is written', async () => {
    const [tx, call] = [await transaction(), newCall()];
    await expect(join(backend.handle, call)).rejects.toEqual(refused(/no transaction is open/));
    await expect(join(undefined, call)).rejects.toEqual(refused(/pg client/));
    await expect(join(tx, { ...call, waitMs: 1 })).rejects.toEqual(refused(/waitMs/));
    await expect(join(tx, call, ({ step }) => step('a', failing))).rejects.toEqual(refused(/recovery points/));
    await tx.query('COMMIT');
    expect([await rows(call), await backend.instance().inspect(call)]).toEqual([0, undefined]);
  });
});
