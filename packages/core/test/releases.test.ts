import { copyFileSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { startPostgres, startRedis, tempDir } from '@onceward/services';
import pg from 'pg';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { BODIES, callOf, instancesOn, post, SCOPE, VALUES } from './fixtures/scenario.mjs';
import { connect } from './support/connect.mjs';
import { answerOf, failing } from './support/work.js';

const FIXTURES = join(import.meta.dirname, 'fixtures');
const RELEASES = readdirSync(FIXTURES).filter((name) => /^\d/.test(name));

/** Each gives a server that holds what a release left behind. */
const RESTORE = {
  sqlite(folder) {
    const dir = tempDir('release');
    copyFileSync(join(folder, 'sqlite.db'), join(dir.path, 'sqlite.db'));
    return { url: join(dir.path, 'sqlite.db'), stop: dir.remove };
  },
  async postgres(folder) {
    const server = await startPostgres();
    const client = new pg.Client(server.url);
    await client.connect();
    await client.query(readFileSync(join(folder, 'postgres.sql'), 'utf8'));
    await client.end();
    return server;
  },
  async redis(folder) {
    const server = await startRedis();
    for (const [key, value] of Object.entries(JSON.parse(readFileSync(join(folder, 'redis.json'))))) {
      await server.call('SET', key, value, 'EX', 30 * 86_400);
    }
    return server;
  },
};

const cases = RELEASES.flatMap((release) => Object.keys(RESTORE).map((kind) => [release, kind]));

describe.each(cases)('the records that release %s left in %s', (release, kind) => {
  let server;
  let connection;
  let plain;
  let sealing;
  beforeAll(async () => {
    server = await RESTORE[kind](join(FIXTURES, release));
    connection = await connect(kind, server.url);
    ({ plain, sealing } = instancesOn(connection.store));
  });
  afterAll(async () => {
    await connection.end();
    await server.stop();
  });

  it('replay values of each encoding', async () => {
    for (const [key, value] of Object.entries(VALUES))
      expect(await plain.run(callOf(key), failing)).toStrictEqual(value);
    expect(await sealing.run(callOf('sealed'), failing)).toStrictEqual(VALUES.rich);
    expect(await answerOf(plain.run(callOf('not kept'), failing))).toBe('result-not-kept');
  });

  it('replay HTTP answers', async () => {
    for (const [key, body] of Object.entries(BODIES)) {
      const headers = { location: '/orders/7', 'idempotent-replayed': 'true' };
      expect(await post(plain, key, failing)).toMatchObject({ status: 201, headers, body });
    }
  });

  it('hold a lease', async () => {
    expect(await answerOf(plain.run(callOf('processing'), failing))).toBe('in-progress');
  });

  it('resume from recovery points, with the same downstream key', async () => {
    await plain.run(callOf('released'), async ({ step, downstreamKey }) => {
      expect([await step('order', failing), await step('payment', failing)]).toEqual([
        VALUES.rich,
        downstreamKey('pay'),
      ]);
    });
  });

  it('keep a good token good and a spent one spent', async () => {
    const { good, spent } = JSON.parse(readFileSync(join(FIXTURES, release, 'tokens.json')))[kind];
    expect([await plain.tokens.consume(good, SCOPE), await plain.tokens.consume(spent, SCOPE)]).toEqual([true, false]);
  });
});
