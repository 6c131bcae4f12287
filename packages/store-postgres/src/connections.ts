import { clearTimeout, setTimeout } from 'node:timers';
import { ignore } from '@onceward/core/store';
import type { Pool, PoolClient, PoolConfig } from 'pg';

const SPARE_CONNECTIONS = 2;

/** Lends the store a connection: the user's if one is free, else a spare, so that a full pool can't starve leases. */
export class Connections {
  readonly #pool: Pool;
  #spare: Pool | undefined;

  constructor(pool: Pool) {
    this.#pool = pool;
    // Without a listener, pg ends the process when the server drops an idle connection.
    if (!pool.listeners('error').includes(ignore)) pool.on('error', ignore);
  }

  /** A connection that fails or stays silent is closed, so that a fresh one can take its place. */
  async use<T>(work: (client: PoolClient) => Promise<T>, timeoutMs: number): Promise<T> {
    const client = await this.#freePool(timeoutMs).connect();
    let released = false;
    const release = (broken: boolean): void => {
      if (!released) client.release(broken);
      released = true;
    };
    const timer = setTimeout(release, timeoutMs, true);
    client.on('error', ignore);
    try {
      const value = await work(client);
      client.off('error', ignore);
      release(false);
      return value;
    } finally {
      clearTimeout(timer);
      release(true);
    }
  }

  async close(): Promise<void> {
    const spare = this.#spare;
    this.#spare = undefined;
    await spare?.end();
  }

  #freePool(timeoutMs: number): Pool {
    const pool = this.#pool;
    const { options } = pool;
    if (pool.ending || pool.idleCount + options.max - pool.totalCount > pool.waitingCount) return pool;
    if (!this.#spare) {
      this.#spare = new (pool.constructor as new (config: PoolConfig) => Pool)({
        ...options,
        // pg hides the password from copying.
        password: options.password,
        min: 0,
        max: SPARE_CONNECTIONS,
        idleTimeoutMillis: 2000,
        connectionTimeoutMillis: timeoutMs,
        allowExitOnIdle: true,
      });
      this.#spare.on('error', ignore).on('connect', (client) => pool.emit('connect', client));
    }
    return this.#spare;
  }
}
