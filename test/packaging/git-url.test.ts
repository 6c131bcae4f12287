import { cpSync, existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { tempDir } from '@onceward/services';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { MADE_ONCE, testInstalled } from './installed.js';
import {
  checkout,
  createProject,
  INSTALL_TIMEOUT_MS,
  installEveryPeer,
  installedDriversAndFrameworks,
  manifestIn,
  npmInstall,
  packages,
  report,
  run,
  tested,
} from './project.js';

const temp = tempDir('git-url');
const dir = join(temp.path, 'consumer');
afterAll(() => temp.remove());

/** A repository that holds the working tree, so that uncommitted work is tested too. */
async function snapshot() {
  const repository = join(temp.path, 'repository');
  const listed = await run(checkout, 'git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard');
  for (const file of listed.split('\0').filter((name) => name && existsSync(join(checkout, name)))) {
    cpSync(join(checkout, file), join(repository, file));
  }
  // npm installs the dev dependencies before it runs `prepare`. This spares it compiling better-sqlite3.
  writeFileSync(join(repository, '.npmrc'), 'ignore-scripts=true\n');
  const identity = ['-c', 'user.name=test', '-c', 'user.email=test@example.com', '-c', 'commit.gpgsign=false'];
  await run(repository, 'git', 'init');
  await run(repository, 'git', 'add', '.');
  await run(repository, 'git', ...identity, 'commit', '--message=Snapshot');
  return `git+${pathToFileURL(repository)}`;
}

test.each(['dependencies', 'peerDependencies'])('the root package declares the %s of all packages', (field) => {
  const needed = packages.flatMap((manifest) => Object.entries(manifest[field] ?? {}));
  const outside = needed.filter(([name]) => !name.startsWith('@onceward/'));
  expect(manifestIn(checkout)[field]).toEqual(Object.fromEntries(outside));
});

describe('installed from a git URL', () => {
  beforeAll(async () => {
    createProject(dir, 'onceward/');
    await npmInstall(dir, await snapshot());
    // A second install is when npm adds the peers that it finds missing.
    await npmInstall(dir, tested('express'));
  }, INSTALL_TIMEOUT_MS);

  test('it runs with no driver or framework but the one that the user picked', async () => {
    expect(await installedDriversAndFrameworks(dir)).toEqual(['express']);
    expect(await report(dir, 'import.mjs', 'memory')).toMatchObject(MADE_ONCE);
  });

  test('its bare name is core', async () => {
    const [bare, core] = await report(dir, 'exports.cjs', 'onceward', 'onceward/core');
    expect(bare).toEqual(core);
  });

  describe('with every peer', () => {
    beforeAll(() => installEveryPeer(dir), INSTALL_TIMEOUT_MS);
    testInstalled(dir, 'onceward/');
  });
});
