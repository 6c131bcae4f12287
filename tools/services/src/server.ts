import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process';
import type { TempDir } from './cleanup.js';
import { endWithParent, exitOf, type Faults, faultsOf, isRunning } from './process.js';
import { until } from './until.js';

export interface Server extends Faults {
  port: number;
  url: string;
  /** Starts it again after `kill`, on the same port and data. Does nothing while it runs. */
  start(): Promise<void>;
  /** Ends it, frozen or not, and removes its data. */
  stop(): Promise<void>;
}

export interface ServerPlan {
  program: string;
  args: string[];
  port: number;
  url: string;
  dir: TempDir;
  user?: Pick<SpawnOptions, 'uid' | 'gid'>;
  stopSignal?: NodeJS.Signals;
  /** Rejects until the server takes requests. */
  probe(): Promise<unknown>;
}

const LOG_TAIL_CHARS = 4000;

export async function startServer(plan: ServerPlan): Promise<Server> {
  const { program, args, port, url, dir, user, probe, stopSignal = 'SIGKILL' } = plan;
  let child: ChildProcess;
  const faults = faultsOf(() => child);

  async function start(): Promise<void> {
    if (child && isRunning(child)) return;
    child = spawn(program, args, { cwd: dir.path, stdio: ['ignore', 'pipe', 'pipe'], ...user });
    endWithParent(child, stopSignal);
    let log = '';
    let closed = false;
    for (const output of [child.stdout, child.stderr]) {
      output?.on('data', (chunk: Buffer) => {
        log = (log + chunk).slice(-LOG_TAIL_CHARS);
      });
    }
    child.once('close', () => {
      closed = true;
    });
    await until(() => closed || probe().then(() => true));
    if (closed) throw new Error(`${program} did not start:\n${log}`);
  }

  async function stop(): Promise<void> {
    faults.thaw();
    child.kill(stopSignal);
    await exitOf(child);
    await dir.remove();
  }

  try {
    await start();
  } catch (error) {
    await stop();
    throw error;
  }
  return { port, url, start, stop, ...faults };
}

export async function stopAll(servers: Server[]): Promise<void> {
  await Promise.all(servers.map((server) => server.stop()));
}
