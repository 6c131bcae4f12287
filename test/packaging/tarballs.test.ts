import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { startRedis, tempDir } from '@onceward/services';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { MADE_ONCE, testInstalled } from './installed.js';
import {
  checkout,
  createProject,
  INSTALL_TIMEOUT_MS,
  installEveryPeer,
  installedDriversAndFrameworks,
  npmInstall,
  packages,
  report,
  run,
  tool,
} from './project.js';

const temp = tempDir('tarballs');
const tarball = (folder: string) => {
  const { version } = packages.find((manifest) => manifest.folder === folder);
  return join(temp.path, `onceward-${folder}-${version}.tgz`);
};
const folders = packages.map(({ folder }) => folder);

beforeAll(() => run(checkout, 'npm', 'pack', '--workspace=packages', `--pack-destination=${temp.path}`));
afterAll(() => temp.remove());

describe.each(folders)('the tarball of %s', (folder) => {
  test('is clean under publint and attw', async () => {
    expect(await run(temp.path, tool('publint'), 'run', tarball(folder), '--strict')).toContain('All good');
    // The packages are ES modules, which every supported Node can `require`. The main job below shows it.
    const attw = await run(temp.path, tool('attw'), tarball(folder), '--profile=esm-only', '--format=json');
    expect(JSON.parse(attw).analysis.types).toEqual({ kind: 'included' });
  });

  test('carries the licence, and no sources or tests', async () => {
    const licence = await run(temp.path, 'tar', '-xOf', tarball(folder), 'package/LICENSE');
    expect(licence).toBe(readFileSync(join(checkout, 'LICENSE'), 'utf8'));
    expect(await run(temp.path, 'tar', '-tf', tarball(folder))).not.toMatch(/^package\/(src|test|\.turbo)\//m);
  });
});

test('a user of Redis and Express gets no other driver or framework', { timeout: INSTALL_TIMEOUT_MS }, async () => {
  const dir = join(temp.path, 'redis-only');
  createProject(dir, '@onceward/');
  await npmInstall(dir, ...['core', 'store-redis', 'adapter-express', 'adapter-fetch', 'client'].map(tarball));
  expect(await installedDriversAndFrameworks(dir)).toEqual(['express', 'ioredis']);

  const redis = await startRedis();
  onTestFinished(() => redis.stop());
  expect(await report(dir, 'import.mjs', 'redis', redis.url)).toMatchObject(MADE_ONCE);
});

describe('with every tarball installed', () => {
  const dir = join(temp.path, 'everything');
  beforeAll(async () => {
    createProject(dir, '@onceward/');
    await installEveryPeer(dir, ...folders.map(tarball));
  }, INSTALL_TIMEOUT_MS);

  testInstalled(dir, '@onceward/');

  test('two copies of core share records and recognise the refusals of both', async () => {
    for (const path of ['node_modules/@onceward/core', 'node_modules/@onceward/adapter-express']) {
      cpSync(join(dir, path), join(dir, 'second', path), { recursive: true });
    }
    expect(await report(dir, 'two-copies.cjs')).toEqual({
      distinct: true,
      results: [1, 1],
      refusals: [
        [true, true],
        [true, true],
      ],
      otherError: [false, false],
      http: MADE_ONCE,
    });
  });
});
