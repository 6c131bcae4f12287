import { startPostgres, startRedis } from '@onceward/services';
import pg from 'pg';

const [redis, postgres] = await Promise.all([startRedis(), startPostgres()]);
const client = new pg.Client(postgres.url);
await client.connect();
const { rows } = await client.query('SHOW data_directory');
const [, redisDir] = await redis.call('CONFIG', 'GET', 'dir');
redis.freeze();
postgres.freeze();
process.send({ ports: [redis.port, postgres.port], dirs: [redisDir, rows[0].data_directory] });
