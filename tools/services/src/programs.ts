import { existsSync, readdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';

/** Where programs from conda-forge go. */
export const CONDA_PREFIX = join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'onceward', 'conda');

export interface Program {
  /** Other file names that it goes by. */
  aliases?: string[];
  apt: string;
  brew: string;
  conda?: string;
}

export const PROGRAMS = {
  'redis-server': { apt: 'redis-server', brew: 'redis' },
  'valkey-server': { apt: 'valkey-server', brew: 'valkey', conda: 'valkey-server' },
  postgres: { apt: 'postgresql', brew: 'postgresql@17' },
  pgbouncer: { apt: 'pgbouncer', brew: 'pgbouncer' },
  chromium: { apt: 'chromium', brew: 'google-chrome', aliases: ['google-chrome', 'Google Chrome', 'chromium-browser'] },
  curl: { apt: 'curl', brew: 'curl' },
  pgrep: { apt: 'procps', brew: 'proctools' },
} satisfies Record<string, Program>;

export type ProgramName = keyof typeof PROGRAMS;

/** PATH, then the places off it where package managers put servers. */
function searchPath(): string[] {
  const debianPostgres = '/usr/lib/postgresql';
  const versions = existsSync(debianPostgres) ? readdirSync(debianPostgres).sort().reverse() : [];
  const kegs = ['postgresql@17', 'valkey'];
  return [
    ...(process.env.PATH ?? '').split(delimiter),
    '/usr/sbin',
    ...versions.map((version) => join(debianPostgres, version, 'bin')),
    ...kegs.flatMap((keg) => [`/opt/homebrew/opt/${keg}/bin`, `/usr/local/opt/${keg}/bin`]),
    '/Applications/Google Chrome.app/Contents/MacOS',
    join(CONDA_PREFIX, 'bin'),
  ];
}

export function findFile(...names: string[]): string | undefined {
  const directories = searchPath();
  return names.flatMap((name) => directories.map((directory) => join(directory, name))).find(existsSync);
}

export function findProgram(name: ProgramName): string | undefined {
  const { aliases = [] }: Program = PROGRAMS[name];
  return findFile(name, ...aliases);
}

/** Never installs: parallel test workers would race for the package manager. */
export function programPath(name: ProgramName): string {
  const path = findProgram(name);
  if (!path) throw new Error(`${name} is not installed. Run: node tools/services/dist/install.js ${name}`);
  return path;
}

/** The browser to give Playwright as `executablePath`: CHROMIUM_PATH, or else the installed one. */
export function chromiumPath(): string {
  return process.env.CHROMIUM_PATH ?? programPath('chromium');
}
