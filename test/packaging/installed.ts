import { randomUUID } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type Server, startPostgres, startRedis } from '@onceward/services';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { checkout, entryPoints, report, run, tool } from './project.js';

export const MADE_ONCE = {
  runs: 1,
  retry: { status: 201, replayed: 'true', order: 1 },
  changed: { status: 422, replayed: null, code: 'mismatch' },
};

/** What must hold in a project that has every package and every peer, however they were installed. */
export function testInstalled(dir: string, prefix: string) {
  let redis: Server;
  let postgres: Server;
  beforeAll(async () => {
    [redis, postgres] = await Promise.all([startRedis(), startPostgres()]);
  });
  afterAll(() => Promise.all([redis?.stop(), postgres?.stop()]));

  for (const file of ['import.mjs', 'require.cjs']) {
    test.each([
      ['memory', [], () => ''],
      ['redis', ['ioredis'], () => redis.url],
      ['sqlite', ['better-sqlite3'], () => `${randomUUID()}.db`],
      ['postgres', ['pg'], () => postgres.url],
    ])(`${file} makes an order once on %s, and loads only the drivers %j`, async (store, drivers, address) => {
      expect(await report(dir, file, store, address())).toEqual({ ...MADE_ONCE, drivers });
    });
  }

  test('every entry point has all its exports, by import and by require', async () => {
    const script = 'test/packaging/consumer/exports.cjs';
    const expected = await report(checkout, script, ...entryPoints.map((entry) => `@onceward/${entry}`));
    expect(await report(dir, 'exports.cjs', ...entryPoints.map((entry) => prefix + entry))).toEqual(expected);
    for (const { imported, required } of expected) {
      expect(imported).not.toEqual([]);
      expect(required).toEqual(imported);
    }
  });

  test.each([
    ['nodenext', 'types.mts'],
    ['nodenext', 'types.cts'],
    ['preserve', 'types.ts'],
  ])('types resolve with module %s in %s', async (module, name) => {
    const everyEntry = entryPoints.map((entry, index) => `export * as entry${index} from '${prefix}${entry}';\n`);
    writeFileSync(join(dir, `all-${name}`), readFileSync(join(dir, 'types.mts'), 'utf8') + everyEntry.join(''));
    const flags = `--strict --noEmit --declaration --target es2023 --types node --module ${module}`.split(' ');
    expect(await run(dir, tool('tsc'), ...flags, `all-${name}`)).toBe('');
  });
}
