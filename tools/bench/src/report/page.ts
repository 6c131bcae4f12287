import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { availableParallelism, cpus, totalmem, type } from 'node:os';
import { join } from 'node:path';
import type { Result } from '../result.js';
import { chart } from './chart.js';
import { markdownTables } from './text.js';

const FIGURES = /(?<=<!-- figures:start -->).*(?=<!-- figures:end -->)/s;
const PACKAGES = [
  '@node-idempotency/core',
  '@aws-lambda-powertools/idempotency',
  'express-idempotency',
  'express',
  'fastify',
];

/** Looks the file up by its path, because not every package exports its package.json. */
function packageVersion(name: string): string {
  const folders = createRequire(import.meta.url).resolve.paths(name) ?? [];
  const file = folders.map((folder) => join(folder, name, 'package.json')).find(existsSync);
  return JSON.parse(readFileSync(String(file), 'utf8')).version;
}

function conditions(command: string, servers: string[]): string {
  const machine = `${availableParallelism()} cores of ${cpus()[0]?.model.trim()}, ${Math.round(totalmem() / 2 ** 30)} GiB, ${type()}`;
  const programs = [`Node ${process.versions.node}`, ...servers].join(', ');
  const packages = PACKAGES.map((name) => `\`${name}\` ${packageVersion(name)}`).join(', ');
  return `Measured with \`${command}\` on ${machine}.\n${programs}.\n${packages}.`;
}

/** Checks the page at once, so that no run is lost to it, and gives a way to put results between its markers. */
export function openPage(directory: string, command: string): (results: Result[], servers: string[]) => void {
  const file = join(directory, 'performance.md');
  if (!FIGURES.test(readFileSync(file, 'utf8')))
    throw new Error(`${file} has no figures:start and figures:end markers.`);
  return (results, servers) => {
    const picture = '![Onceward against the best peer in each cell](performance.svg)';
    const figures = `\n\n${conditions(command, servers)}\n\n${picture}\n\n${markdownTables(results)}\n\n`;
    writeFileSync(join(directory, 'performance.svg'), chart(results));
    writeFileSync(
      file,
      readFileSync(file, 'utf8').replace(FIGURES, () => figures),
    );
  };
}
