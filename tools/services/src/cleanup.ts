import { spawn } from 'node:child_process';
import { mkdtempSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/**
 * Runs a shell command, with `argument` as $1, once this process is gone, and returns a way to call that off.
 * The shell waits for its input pipe to close, so it also covers SIGKILL, which no exit handler does.
 */
export function afterExit(command: string, argument: string): () => void {
  const shell = spawn('sh', ['-c', `read -r _; ${command}`, 'sh', argument], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  shell.unref();
  return (): void => void shell.kill('SIGKILL');
}

export interface TempDir {
  path: string;
  remove(): Promise<void>;
}

/** A new directory that is removed on request, or else after this process exits. */
export function tempDir(label: string): TempDir {
  const path = mkdtempSync(join(tmpdir(), `onceward-${label}-`));
  // The pause lets a server that writes here die first.
  const cancel = afterExit('sleep 1; rm -rf "$1"', path);
  return {
    path,
    async remove(): Promise<void> {
      await rm(path, { recursive: true, force: true, maxRetries: 5 });
      cancel();
    },
  };
}
