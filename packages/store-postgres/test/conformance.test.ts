import { startPgBouncer, startPostgres } from '@onceward/services';
import { describeStore } from '@onceward/store-conformance';
import { postgresStore } from '@onceward/store-postgres';
import pg from 'pg';
import { afterAll } from 'vitest';

const postgres = await startPostgres();
const bouncer = await startPgBouncer(postgres, { poolSize: 3 });
const pools: pg.Pool[] = [];
afterAll(async () => {
  await Promise.all(pools.map((pool) => pool.end()));
  await Promise.all([bouncer.stop(), postgres.stop()]);
});

function poolOn({ url }, options = {}) {
  pools.push(new pg.Pool({ connectionString: url, ...options }));
  return pools.at(-1);
}

await poolOn(postgres).query('CREATE SCHEMA "Behind ""PgBouncer"""; CREATE SCHEMA strict');

describeStore('postgresStore', () => postgresStore({ pool: poolOn(postgres) }));
describeStore('postgresStore behind PgBouncer', () =>
  postgresStore({ pool: poolOn(bouncer), schema: 'Behind "PgBouncer"' }),
);
describeStore('postgresStore where SERIALIZABLE is the default', () =>
  postgresStore({
    pool: poolOn(postgres, { options: '-c default_transaction_isolation=serializable' }),
    schema: 'strict',
  }),
);
