import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { tempDir, until } from '@onceward/services';
import { onTestFinished } from 'vitest';

export function newDatabasePath() {
  const dir = tempDir('shop');
  onTestFinished(() => dir.remove());
  return join(dir.path, 'shop.db');
}

/** Runs the shop as `npm start` does. */
export function launch(env = {}) {
  const child = spawn(process.execPath, [fileURLToPath(new URL('../dist/main.js', import.meta.url))], {
    env: { ...process.env, PORT: '0', REDIS_URL: '', SHOP_DB: env.SHOP_DB ?? newDatabasePath(), ...env },
  });
  const shop = { child, output: '', exit: once(child, 'close') };
  for (const stream of [child.stdout, child.stderr]) {
    stream.on('data', (chunk) => {
      shop.output += chunk;
    });
  }
  onTestFinished(async () => {
    child.kill('SIGKILL');
    await shop.exit;
  });
  return shop;
}

export async function startShop(env = {}) {
  const shop = launch(env);
  await until(() => shop.output.includes('curl') || shop.child.exitCode !== null);
  const url = /open at (\S+),/.exec(shop.output)?.[1];
  if (!url) throw new Error(`The shop did not start: ${shop.output}`);
  return Object.assign(shop, {
    url,
    get: async (path) => (await fetch(url + path)).json(),
    order: (key, body = '{"item":"Mug","quantity":2}', signal = null) =>
      fetch(`${url}/orders`, {
        method: 'POST',
        headers: { 'Idempotency-Key': key, 'Content-Type': 'application/json' },
        body,
        signal,
      }),
  });
}
