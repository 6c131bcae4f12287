// WEBHOOK_SECRET=whsec_... node examples/webhook-receiver/dist/main.js
import { createIdempotency } from '@onceward/core';
import { sqliteStore } from '@onceward/store-sqlite';
import Database from 'better-sqlite3';
import { createReceiver, LEDGER_TABLE } from './app.js';

const { WEBHOOK_SECRET, LEDGER_DB = 'ledger.db', PORT = '3000' } = process.env;
if (!WEBHOOK_SECRET) throw new Error("Set WEBHOOK_SECRET to the sender's signing secret.");

const database = new Database(LEDGER_DB).exec(LEDGER_TABLE);
const idempotency = createIdempotency({ store: sqliteStore({ database }) });

createReceiver(idempotency, WEBHOOK_SECRET).listen(Number(PORT), '127.0.0.1');
