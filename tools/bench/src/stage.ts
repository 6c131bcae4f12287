import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type Server, startPostgres, startRedis, tempDir } from '@onceward/services';
import { Redis } from 'ioredis';
import pg from 'pg';
import type { Size } from './cell.js';
import { makeSamples, type Sample, type ShapeSetName } from './payloads/samples.js';

/** What the cells of one run share: the samples, a directory and a Postgres server. */
export class Stage {
  /** Of the servers that the run has used, such as `Redis 7.0.15`. */
  readonly serverVersions = new Set<string>();
  readonly #shapes: ShapeSetName;
  readonly #directory = tempDir('bench');
  readonly #samples = new Map<Size, { file: string; texts: Sample<string>[] }>();
  #postgres: Server | undefined;
  #names = 0;

  constructor(shapes: ShapeSetName) {
    this.#shapes = shapes;
  }

  samples(size: Size): { file: string; texts: Sample<string>[] } {
    let made = this.#samples.get(size);
    if (!made) {
      made = { file: this.newFile(), texts: makeSamples(this.#shapes, size) };
      writeFileSync(made.file, JSON.stringify(made.texts));
      this.#samples.set(size, made);
    }
    return made;
  }

  newFile(): string {
    return join(this.#directory.path, String(this.#names++));
  }

  /** A server for one side alone, and a connection to it. */
  async newRedis(cleanups: (() => unknown)[]): Promise<[url: string, client: Redis]> {
    const { url, stop } = await startRedis();
    const client = new Redis(url);
    cleanups.push(stop, () => client.disconnect());
    this.serverVersions.add(`Redis ${/redis_version:(\S+)/.exec(await client.info('server'))?.[1]}`);
    return [url, client];
  }

  /** A connection URL whose tables are apart from every other side's. */
  async newSchema(cleanups: (() => unknown)[]): Promise<string> {
    this.#postgres ??= await startPostgres();
    const { url } = this.#postgres;
    const schema = `side_${this.#names++}`;
    const client = new pg.Client(url);
    await client.connect();
    const { rows } = await client.query('SHOW server_version');
    this.serverVersions.add(`Postgres ${rows[0].server_version.split(' ')[0]}`);
    await client.query(`CREATE SCHEMA ${schema}`);
    // Otherwise a later cell would share the machine with the vacuum of this one's tables.
    cleanups.push(() => client.query(`DROP SCHEMA ${schema} CASCADE`).finally(() => client.end()));
    return `${url}?options=${encodeURIComponent(`-c search_path=${schema}`)}`;
  }

  async close(): Promise<void> {
    await this.#postgres?.stop();
    await this.#directory.remove();
  }
}
