import { spawn } from 'node:child_process';
import { cpSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createIdempotency } from '@onceward/core';
import { freePort, tempDir, until } from '@onceward/services';
import { describeStore } from '@onceward/store-conformance';
import { memoryStore } from '@onceward/store-memory';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { checkout, run, tool } from '../packaging/project.js';
import { blocksOf, pages, rowsOf } from './pages.js';

const dir = tempDir('docs');
const write = (name, text) => writeFileSync(join(dir.path, name), text);

/** Each is padded to start on the line that it has in its page, so that an error names that line. */
const snippets = pages.flatMap((page) =>
  blocksOf(page, 'ts').map(({ code, line }) => ({
    name: `${page.replaceAll('/', '_')}.${line}`,
    code: '\n'.repeat(line) + code,
  })),
);

/** It compiles only if the page lists every code, and no other. */
const errorCodes = `import type { ErrorCode } from '@onceward/core';
const listed: Record<ErrorCode, string> = ${JSON.stringify(Object.fromEntries(rowsOf('docs/errors.md', 'Codes')))};`;

let complaints;
beforeAll(async () => {
  symlinkSync(join(checkout, 'node_modules'), join(dir.path, 'node_modules'));
  cpSync(new URL('stand-ins.d.ts', import.meta.url), join(dir.path, 'stand-ins.d.mts'));
  for (const { name, code } of snippets) write(`${name}.mts`, code);
  write('error-codes.mts', errorCodes);
  write('control.mts', 'await idempotency.run({ key: message.id }, () => 1);');
  const compilerOptions = {
    lib: ['ES2024', 'DOM', 'DOM.Iterable'],
    rootDir: '.',
    outDir: 'out',
    declaration: false,
    // The stand-ins are declarations, and one that did not resolve would pass for `any`.
    skipLibCheck: false,
  };
  write(
    'tsconfig.json',
    JSON.stringify({ extends: join(checkout, 'tsconfig.base.json'), compilerOptions, include: ['*'] }),
  );
  const output = await run(dir.path, tool('tsc'), '--pretty', 'false').catch((error) => error.message);
  // Errors in the declarations of third parties are theirs.
  complaints = output.split('\n').filter((line) => /error TS/.test(line) && !line.includes('node_modules/'));
});
afterAll(() => dir.remove());

async function exported(name) {
  const snippet = snippets.find(({ code }) => code.includes(`export function ${name}(`));
  return (await import(join(dir.path, 'out', `${snippet.name}.mjs`)))[name];
}

test('every ts block compiles under strict TypeScript, and a wrong one does not', () => {
  expect(snippets.length).toBeGreaterThan(pages.length);
  expect(complaints).toEqual([expect.stringMatching(/^control\.mts/)]);
});

test("the README's quick start makes one order of its request, sent twice", async () => {
  const port = String(await freePort());
  const [server, request] = ['ts', 'sh'].map((language) =>
    blocksOf('README.md', language)[0].code.replace('3000', port),
  );
  write('server.mjs', server);
  const child = spawn(process.execPath, ['server.mjs'], { cwd: dir.path, stdio: 'inherit' });
  onTestFinished(() => void child.kill('SIGKILL'));
  await until(() => fetch(`http://127.0.0.1:${port}`));

  const send = (line) => run(dir.path, 'sh', '-c', line);
  const [first, second] = [await send(request), await send(request)];
  for (const answer of [first, second]) expect(answer).toMatch(/^HTTP\/1.1 201 .*\{"order":1,"item":"Teapot"\}$/s);
  expect([first, second].map((answer) => /^idempotent-replayed: true/im.test(answer))).toEqual([false, true]);
  expect(await send(request.replace('Key: ', 'Key: another-'))).toContain('"order":2');
});

test("the manual's adapter replays without cookies, refuses a mismatch and frees the key of a failure", async () => {
  const protect = await exported('protect');
  let runs = 0;
  const handle = protect(createIdempotency({ store: memoryStore() }), { scope: 'shared' }, async () => {
    if (++runs === 1) throw new Error('failed');
    return { status: 201, headers: { 'set-cookie': 'session=1' }, body: `run ${runs}` };
  });
  const send = (body) =>
    handle({ method: 'POST', url: '/orders', headers: { 'idempotency-key': 'k' }, body: Buffer.from(body) });

  await expect(send('tea')).rejects.toThrow('failed');
  expect(await send('tea')).toEqual({ status: 201, headers: { 'set-cookie': 'session=1' }, body: 'run 2' });
  expect(await send('tea')).toEqual({ status: 201, headers: { 'idempotent-replayed': 'true' }, body: 'run 2' });
  expect((await send('coffee')).status).toBe(422);
});

let mapStore;
describeStore("the manual's store", async () => {
  mapStore ??= (await exported('mapStore'))();
  return mapStore;
});
