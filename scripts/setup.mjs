// Takes a fresh clone to a built one, and skips what is done already. It runs before any dependency is installed.
// The arguments name server programs to install where they are missing; `all` stands for every one.
import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';

/** @type {(command: string) => void} */
function run(command) {
  // Standard output is left to the command that was asked for.
  const { status } = spawnSync(command, { shell: true, stdio: ['inherit', 2, 2] });
  if (status === 0) return;
  console.error(`Failed: ${command}`);
  process.exit(status ?? 1);
}

/** @type {(lockfile: string) => Record<string, { version?: string, optional?: boolean }>} */
function packagesIn(lockfile) {
  return existsSync(lockfile) ? JSON.parse(readFileSync(lockfile, 'utf8')).packages : {};
}

/** @type {() => boolean} */
function isInstalled() {
  const installed = packagesIn('node_modules/.package-lock.json');
  return Object.entries(packagesIn('package-lock.json')).every(
    ([path, { version, optional }]) => !path || optional || (path in installed && installed[path]?.version === version),
  );
}

/** @type {() => boolean} */
function sqliteLoads() {
  return spawnSync(process.execPath, ['--eval', "require('better-sqlite3')(':memory:')"]).status === 0;
}

if (!process.env.ONCEWARD_KEEP_INSTALLED && !isInstalled()) {
  console.error('Installing dependencies');
  run('npm install --no-save --include=dev --ignore-scripts');
}
if (!sqliteLoads()) {
  console.error('Building better-sqlite3 for this Node. With no prebuilt binary at hand, that takes a few minutes.');
  run('npm rebuild better-sqlite3 --ignore-scripts=false');
}
run('npm run --silent build');

const programs = process.argv.slice(2);
if (programs.length > 0) run(`node tools/services/dist/install.js ${programs.join(' ')}`);
