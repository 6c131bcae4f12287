import ioredis6 from 'ioredis';
import ioredis5 from 'ioredis5';

export const DRIVERS = [
  ['ioredis 6', ioredis6],
  ['ioredis 5', ioredis5],
] as const;

/** Makes clients that `disconnect` ends together. They reconnect quickly, and leave reporting errors to the store. */
export function clientsOf(driver = ioredis6) {
  const clients = [];
  const keep = (client) => {
    clients.push(client.on('error', () => {}));
    return client;
  };
  const quick = { retryStrategy: () => 20 };
  return {
    node: ({ port }, options = {}) => keep(new driver.Redis({ host: '127.0.0.1', port, ...quick, ...options })),
    sentinel: ({ sentinels, name }, options = {}) => keep(new driver.Redis({ sentinels, name, ...options })),
    cluster: ({ seeds }, options = {}) => keep(new driver.Cluster(seeds, options)),
    disconnect() {
      for (const client of clients.splice(0)) client.disconnect();
    },
  };
}

/** How often the server has run a command since CONFIG RESETSTAT. */
export async function callsOf(server, command) {
  return Number(
    new RegExp(`cmdstat_${command}:calls=(\\d+)`).exec(await server.call('INFO', 'commandstats'))?.[1] ?? 0,
  );
}
