import { type ChildProcess, fork, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { afterExit } from './cleanup.js';
import { programPath } from './programs.js';

export interface Faults {
  /** SIGKILL. Resolves once the process is gone, and does nothing if it is gone already. */
  kill(): Promise<void>;
  /** SIGSTOP: connections stay open and nothing answers. */
  freeze(): void;
  /** SIGCONT. */
  thaw(): void;
}

export function isRunning(child: ChildProcess): boolean {
  return child.exitCode === null && child.signalCode === null;
}

function childrenOf(pid: number): number[] {
  const { stdout } = spawnSync(programPath('pgrep'), ['-P', String(pid)], { encoding: 'utf8' });
  return stdout.split('\n').filter(Boolean).map(Number);
}

/** Postgres backends leave their parent's process group, so each child is signalled by its own id. */
function signalFamily(child: ChildProcess, signal: NodeJS.Signals): void {
  if (child.pid === undefined || !isRunning(child)) return;
  // A stopped parent can't fork behind our back.
  child.kill('SIGSTOP');
  for (const pid of childrenOf(child.pid)) {
    try {
      process.kill(pid, signal);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ESRCH') throw error;
    }
  }
  child.kill(signal);
}

/** Ties a child's life to this process's. `lastSignal` must end it and whatever it forked. */
export function endWithParent(child: ChildProcess, lastSignal: NodeJS.Signals): void {
  const command = `kill -s CONT $(pgrep -P "$1") "$1"; kill -s ${lastSignal.slice(3)} "$1"`;
  child.once('exit', afterExit(command, String(child.pid)));
}

export async function exitOf(child: ChildProcess): Promise<void> {
  if (isRunning(child)) await once(child, 'exit');
}

/** Faults for whichever process `current` names at the time, and for its children. */
export function faultsOf(current: () => ChildProcess): Faults {
  return {
    async kill(): Promise<void> {
      signalFamily(current(), 'SIGKILL');
      await exitOf(current());
    },
    freeze: (): void => signalFamily(current(), 'SIGSTOP'),
    thaw: (): void => signalFamily(current(), 'SIGCONT'),
  };
}

export interface NodeProcess<Ready = unknown> extends Faults {
  /** For further IPC. */
  child: ChildProcess;
  /** The first message that the child sent. */
  ready: Ready;
}

/** Runs a Node script with `env` added, and resolves when it first calls `process.send`. It ends with this process. */
export async function startProcess<Ready = unknown>(
  file: string | URL,
  env: NodeJS.ProcessEnv = {},
  execArgv: string[] = [],
): Promise<NodeProcess<Ready>> {
  const child = fork(file, { env: { ...process.env, ...env }, execArgv });
  endWithParent(child, 'SIGKILL');
  const ready = await new Promise<Ready>((resolve, reject) => {
    child.once('message', (message) => resolve(message as Ready));
    child.once('error', reject);
    child.once('close', (code, signal) => reject(new Error(`${file} ended (${signal ?? code}) before it was ready`)));
  });
  return { child, ready, ...faultsOf(() => child) };
}
