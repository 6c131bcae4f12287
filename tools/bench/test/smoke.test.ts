import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { tempDir } from '@onceward/services';
import { expect, onTestFinished, test } from 'vitest';

const main = fileURLToPath(new URL('../dist/main.js', import.meta.url));

test('a short run passes its own checks and writes the figures between the markers', async () => {
  const docs = tempDir('bench-docs');
  onTestFinished(docs.remove);
  const page = join(docs.path, 'performance.md');
  writeFileSync(page, 'before\n<!-- figures:start -->stale<!-- figures:end -->\nafter\n');
  const cells = ['run/sqlite/first/200B/x64', 'run/redis/replay/200B/x1/trips', 'fastify/memory/first/200B/x64'];

  const options = ['--only', `^(${cells.join('|')})$`, '--rounds', '1', '--turn-ms', '5', '--shapes', 'tuning'];
  await promisify(execFile)(process.execPath, [main, ...options, '--report', '--docs', docs.path]);

  const written = readFileSync(page, 'utf8');
  expect(written).toMatch(/^before\n<!-- figures:start -->\n.*\n<!-- figures:end -->\nafter\n$/s);
  expect(written).not.toContain('stale');
  expect(written).toContain('| 1 trip | 2 trips (node-idempotency)<br>2 trips (powertools) | 2.00× |');
  const chart = readFileSync(join(docs.path, 'performance.svg'), 'utf8');
  for (const cell of cells) {
    expect(written).toContain(`| \`${cell}\` |`);
    expect(chart).toContain(`>${cell}<`);
  }
}, 180_000);
