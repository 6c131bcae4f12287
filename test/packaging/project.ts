import { execFile } from 'node:child_process';
import { cpSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

export const checkout = fileURLToPath(new URL('../..', import.meta.url));
export const INSTALL_TIMEOUT_MS = 600_000;
export const DRIVERS_AND_FRAMEWORKS = ['better-sqlite3', 'express', 'fastify', 'hono', 'ioredis', 'pg', 'vitest'];

export const manifestIn = (dir: string) => JSON.parse(readFileSync(join(dir, 'package.json'), 'utf8'));

export const packages = readdirSync(join(checkout, 'packages')).map((folder) => ({
  folder,
  ...manifestIn(join(checkout, 'packages', folder)),
}));

/** Every entry point, as it follows `@onceward/` or `onceward/`. */
export const entryPoints = packages.flatMap(({ folder, exports }) =>
  Object.keys(exports).map((subpath) => folder + subpath.slice(1)),
);

// `npm test` exports the checkout's own settings, and vitest its module paths. A user's project has neither.
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(NODE_PATH|VITEST.*|npm_config_(local_)?prefix)$/.test(name)),
);

export async function run(cwd: string, program: string, ...args: string[]) {
  try {
    return (await promisify(execFile)(program, args, { cwd, env, maxBuffer: 2 ** 26 })).stdout;
  } catch (error) {
    throw new Error(`${error.message}\n${error.stdout}`);
  }
}

export const tool = (name: string) => join(checkout, 'node_modules/.bin', name);

/** The version that the rest of the suite runs on. */
export const tested = (name: string) => `${name}@${manifestIn(join(checkout, 'node_modules', name)).version}`;

export const npmInstall = (dir: string, ...args: string[]) =>
  run(dir, 'npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', ...args);

/** A user's project, whose files import from `prefix`. */
export function createProject(dir: string, prefix: '@onceward/' | 'onceward/') {
  cpSync(new URL('consumer', import.meta.url), dir, { recursive: true });
  for (const file of readdirSync(dir).map((name) => join(dir, name))) {
    writeFileSync(file, readFileSync(file, 'utf8').replaceAll('@onceward/', prefix));
  }
  writeFileSync(join(dir, 'package.json'), '{ "name": "consumer", "private": true }');
}

/** Adds every peer and its types. better-sqlite3 is then the checkout's, so that it isn't compiled again. */
export async function installEveryPeer(dir: string, ...others: string[]) {
  const types = ['node', 'express', 'pg', 'better-sqlite3'].map((name) => `@types/${name}`);
  const names = [...DRIVERS_AND_FRAMEWORKS, 'fast-check', ...types];
  await npmInstall(dir, '--ignore-scripts', ...names.map(tested), ...others);
  rmSync(join(dir, 'node_modules/better-sqlite3'), { recursive: true });
  symlinkSync(join(checkout, 'node_modules/better-sqlite3'), join(dir, 'node_modules/better-sqlite3'));
}

/** `npm ls` also fails if a dependency or a required peer is missing. */
export async function installedDriversAndFrameworks(dir: string) {
  const paths = (await run(dir, 'npm', 'ls', '--all', '--parseable')).split('\n');
  return DRIVERS_AND_FRAMEWORKS.filter((name) => paths.some((path) => path.endsWith(`/node_modules/${name}`)));
}

/** Runs one of the files in `consumer`, and returns the JSON that it prints. */
export const report = async (dir: string, ...args: string[]) => JSON.parse(await run(dir, process.execPath, ...args));
