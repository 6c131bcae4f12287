import { startCluster, startRedis, startSentinel } from '@onceward/services';
import { describeStore } from '@onceward/store-conformance';
import { redisStore } from '@onceward/store-redis';
import { afterAll, describe } from 'vitest';
import { clientsOf, DRIVERS } from './clients.js';

const servers = await Promise.all([
  startRedis(),
  startRedis({ program: 'valkey-server' }),
  startCluster(),
  startSentinel(),
]);
const [redis, valkey, cluster, sentinel] = servers;
afterAll(() => Promise.all(servers.map((server) => server.stop())));

describe.each(DRIVERS)('%s', (_, driver) => {
  const clients = clientsOf(driver);
  afterAll(clients.disconnect);
  const tuned = { enableAutoPipelining: true, lazyConnect: true, stringNumbers: true, keyPrefix: 'app:', db: 3 };

  describeStore('Redis', () => redisStore({ client: clients.node(redis) }));
  describeStore('Redis with a tuned client', () => redisStore({ client: clients.node(redis, tuned) }));
  describeStore('Valkey', () => redisStore({ client: clients.node(valkey) }));
  describeStore('Cluster', () => redisStore({ client: clients.cluster(cluster) }));
  describeStore('Sentinel', () => redisStore({ client: clients.sentinel(sentinel) }));
});
