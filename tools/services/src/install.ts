// Installs the programs named as arguments (`all` for every one) that this machine lacks.
import { spawnSync } from 'node:child_process';
import { CONDA_PREFIX, findFile, findProgram, PROGRAMS, type Program, type ProgramName } from './programs.js';

interface Installer {
  manager: string;
  /** A shell command, so that what is run is exactly what a user is told to run. */
  command: string;
}

function installersOf({ apt, brew, conda }: Program): Installer[] {
  const sudo = process.getuid?.() === 0 ? '' : 'sudo ';
  const aptInstall = `${sudo}env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ${apt}`;
  const fromConda = `micromamba create -y -q -p "${CONDA_PREFIX}" --override-channels -c conda-forge ${conda}`;
  return [
    // First, because it needs no root and Debian 12 has no Valkey.
    ...(conda ? [{ manager: 'micromamba', command: fromConda }] : []),
    { manager: 'apt-get', command: `${sudo}apt-get update -qq; ${aptInstall}` },
    { manager: 'brew', command: `brew install ${brew}` },
  ];
}

function install(name: ProgramName): boolean {
  const installers = installersOf(PROGRAMS[name]);
  for (const { command } of installers.filter(({ manager }) => findFile(manager))) {
    console.error(`${name} is missing. Installing it: ${command}`);
    spawnSync(command, { shell: true, stdio: 'inherit' });
    if (findProgram(name)) return true;
  }
  const commands = installers.map(({ command }) => `  ${command}`).join('\n');
  console.error(`${name} is missing and could not be installed. Run one of these, then try again:\n${commands}`);
  return false;
}

const asked = process.argv.slice(2);
for (const name of (asked.includes('all') ? Object.keys(PROGRAMS) : asked) as ProgramName[]) {
  if (!Object.hasOwn(PROGRAMS, name)) throw new Error(`Unknown program ${name}. Known: ${Object.keys(PROGRAMS)}`);
  if (name === 'chromium' && process.env.CHROMIUM_PATH) continue;
  if (!findProgram(name) && !install(name)) process.exitCode = 1;
}
