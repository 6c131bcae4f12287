import { join } from 'node:path';
import { tempDir } from '@onceward/services';
import { describeStore } from '@onceward/store-conformance';
import { sqliteStore } from '@onceward/store-sqlite';
import Database from 'better-sqlite3';
import { afterAll } from 'vitest';

const dir = tempDir('conformance');
const database = new Database(':memory:').defaultSafeIntegers();
afterAll(() => {
  database.close();
  return dir.remove();
});

describeStore('sqliteStore on a shared file', () => sqliteStore({ path: join(dir.path, 'records.db') }));
describeStore("sqliteStore on the user's connection", () => sqliteStore({ database }));
