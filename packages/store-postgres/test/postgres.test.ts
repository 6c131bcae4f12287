import { startPgBouncer, until } from '@onceward/services';
import { migrationSql, postgresStore } from '@onceward/store-postgres';
import pg from 'pg';
import { describe, expect, it, onTestFinished } from 'vitest';
import { instanceOn, newCall, useBackend } from '../../core/test/support/backends.js';
import { countedWork, failing, refusal, watched } from '../../core/test/support/work.js';
import { startWorker } from '../../core/test/support/workers.js';

const backend = useBackend('postgres');
const query = async (sql) => (await backend.handle.query(sql)).rows;

function open({ schema, ...poolOptions } = {}) {
  const pool = new pg.Pool({
    host: '127.0.0.1',
    port: backend.server.port,
    user: 'postgres',
    database: 'postgres',
    ...poolOptions,
  });
  const idempotency = instanceOn(postgresStore({ pool, schema }));
  onTestFinished(() => idempotency.close().then(() => pool.end()));
  return idempotency;
}

describe('the table', () => {
  it.each(['direct', 'bounced'])('is created once by six processes that start together (%s)', async (name) => {
    await query(`CREATE DATABASE ${name}`);
    const server = name === 'direct' ? backend.server : await startPgBouncer(backend.server, { poolSize: 3 });
    if (server !== backend.server) onTestFinished(server.stop);
    const url = server.url.replace(/postgres$/, name);
    const workers = await Promise.all(Array.from({ length: 6 }, () => startWorker({ ...backend, server: { url } })));
    const call = newCall();
    const storms = await Promise.all(workers.map((worker) => worker.ask({ command: 'storm', call, copies: 1 })));
    expect(storms.filter(({ runs }) => runs)).toHaveLength(1);
    for (const { answers } of storms) expect(answers[0]).toMatch(/^run 1|^in-progress/);
  });

  it('can come from migrationSql, for a role that may not create it', async () => {
    await query('CREATE ROLE app LOGIN; CREATE SCHEMA managed; GRANT USAGE ON SCHEMA managed TO app');
    const [idempotency, call, work] = [open({ user: 'app', schema: 'managed' }), newCall(), countedWork()];
    await expect(idempotency.run(call, work)).rejects.toMatchObject(refusal('invalid-setup', /migrationSql/));
    await query(migrationSql({ schema: 'managed' }));
    for (const grant of [
      'SELECT ON managed.onceward_migrations',
      'SELECT, INSERT, UPDATE, DELETE ON managed.onceward_records',
    ]) {
      await expect(idempotency.run(call, work)).rejects.toMatchObject(refusal('invalid-setup', /needs SELECT/));
      await query(`GRANT ${grant} TO app`);
    }
    expect([await idempotency.transact(call, work), await idempotency.run(call, work)]).toEqual(['run 1', 'run 1']);
  });

  it('is found where it is, when a schema is added to the front of search_path', async () => {
    const call = newCall();
    await backend.instance().run(call, () => 'first');
    await query('CREATE SCHEMA tenant');
    expect(await open({ options: '-c search_path=tenant,public' }).run(call, failing)).toBe('first');
  });

  it('is refused in a schema that is missing, or that a later release has migrated', async () => {
    await query(
      `CREATE SCHEMA later; ${migrationSql({ schema: 'later' })} INSERT INTO later.onceward_migrations VALUES (999)`,
    );
    await expect(open({ schema: 'later' }).run(newCall(), failing)).rejects.toMatchObject(
      refusal('invalid-setup', /later release/),
    );
    await expect(open({ schema: 'missing' }).run(newCall(), failing)).rejects.toMatchObject(
      refusal('invalid-setup', /missing/),
    );
  });

  it('is swept of expired rows only, around one that is locked', async () => {
    await query('CREATE SCHEMA swept');
    const [idempotency, live] = [open({ schema: 'swept' }), newCall()];
    await idempotency.run(live, () => 'live');
    const holder = await backend.handle.connect();
    onTestFinished(() => holder.release(true));
    await query(
      `INSERT INTO swept.onceward_records SELECT n, '', '', now() + interval '1 hour' FROM generate_series(1, 5000) n`,
    );
    await query("INSERT INTO swept.onceward_records VALUES ('locked', '', '', now() + interval '1 hour')");
    await holder.query("BEGIN; SELECT FROM swept.onceward_records WHERE id = 'locked' FOR KEY SHARE");
    await query("UPDATE swept.onceward_records SET expires_at = now() WHERE version = ''");
    await idempotency.inspect(live);
    await until(async () => (await query('SELECT FROM swept.onceward_records')).length === 2);
    expect(await idempotency.run(live, failing)).toBe('live');
  });
});

it('sends the operations of one turn as one statement', async () => {
  const store = watched(backend.store);
  const idempotency = instanceOn(store);
  await Promise.all(Array.from({ length: 20 }, () => idempotency.run(newCall(), () => 1)));
  expect(store.batches.map((batch) => batch.length)).toEqual([20, 20]);
});

it('has no deadlock between batches that take keys in opposite orders', async () => {
  const [first, second, work] = [open(), open(), countedWork()];
  for (let round = 0; round < 20; round++) {
    const calls = Array.from({ length: 30 }, () => newCall({ waitMs: 30_000 }));
    await Promise.all([
      ...calls.map((call) => first.run(call, work)),
      ...calls.toReversed().map((call) => second.run(call, work)),
    ]);
  }
  expect(work).toHaveBeenCalledTimes(600);
});

it('makes no SQL from options that it does not know', () => {
  for (const options of ['managed', { shema: 'managed' }, { after: -1 }]) {
    expect(() => migrationSql(options)).toThrow(/^migrationSql: /);
  }
});

it('takes a pool, and nothing else', () => {
  for (const options of [
    {},
    { pool: new pg.Client() },
    { pool: backend.server.url },
    { pool: backend.handle, table: 'a' },
  ]) {
    expect(() => postgresStore(options)).toThrow(/pool/);
  }
});
