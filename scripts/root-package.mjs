// An install from a git URL gets only the root package, so this copies every package into its `dist`,
// where `@onceward/core` is `onceward/core`. As bundled dependencies they would keep their required peers,
// and the user's next `npm install` would fetch every driver and framework.
import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

const SIBLING_IMPORT = /\b((?:from|import|module)[\s(]*['"])@onceward\//g;

rmSync('dist', { recursive: true, force: true });
for (const folder of readdirSync('packages')) {
  cpSync(join('packages', folder, 'dist'), join('dist', folder), { recursive: true });
}
for (const name of readdirSync('dist', { recursive: true, encoding: 'utf8' })) {
  const file = join('dist', name);
  if (/\.(js|ts)$/.test(file)) writeFileSync(file, readFileSync(file, 'utf8').replace(SIBLING_IMPORT, '$1onceward/'));
}
