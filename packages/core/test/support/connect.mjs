// Shared by the tests and by the processes that they start.

/** A store, the driver's own handle on the same data, and the way to end both. It loads one driver only. */
export async function connect(kind, url) {
  if (kind === 'redis') {
    const [{ Redis }, { redisStore }] = await Promise.all([import('ioredis'), import('@onceward/store-redis')]);
    const client = new Redis(url, { retryStrategy: () => 20 }).on('error', () => {});
    return { store: redisStore({ client }), handle: client, end: () => client.disconnect() };
  }
  if (kind === 'postgres') {
    const [{ Pool }, { postgresStore }] = await Promise.all([import('pg'), import('@onceward/store-postgres')]);
    const pool = new Pool({ connectionString: url });
    const store = postgresStore({ pool });
    return { store, handle: pool, end: () => Promise.all([store.close(), pool.end()]) };
  }
  if (kind === 'sqlite') {
    const [{ default: Database }, { sqliteStore }] = await Promise.all([
      import('better-sqlite3'),
      import('@onceward/store-sqlite'),
    ]);
    const store = sqliteStore({ path: url });
    const database = new Database(url);
    return { store, handle: database, end: () => [store.close(), database.close()] };
  }
  return { store: (await import('@onceward/store-memory')).memoryStore(), end() {} };
}

/** One statement on a pg pool or client, or synchronously on a better-sqlite3 database. Gives its rows. */
export function sql(handle, text, ...values) {
  if (handle.query) return handle.query(text, values).then(({ rows }) => rows);
  const statement = handle.prepare(text.replace(/\$\d/g, '?'));
  return statement.reader ? statement.all(values) : void statement.run(values);
}
