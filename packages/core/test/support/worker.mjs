// An app process that does what its parent asks.
import { once } from 'node:events';
import { createIdempotency } from '@onceward/core';
import { connect, sql } from './connect.mjs';

const { KIND, URL, SKEW_MS } = process.env;
if (SKEW_MS) {
  const RealDate = Date;
  globalThis.Date = class extends RealDate {
    static now = () => RealDate.now() + Number(SKEW_MS);
    constructor(...given) {
      super(...(given.length > 0 ? given : [Date.now()]));
    }
  };
}

const { store } = await connect(KIND, URL);
const idempotency = createIdempotency({ store, storeTimeoutMs: 30_000 });
const die = () => process.kill(process.pid, 'SIGKILL');
const codeOf = (error) => error.code ?? error.message;

const commands = {
  /** `copies` duplicates at once. */
  async storm({ call, copies }) {
    let runs = 0;
    const work = () => `run ${++runs} in ${process.pid}`;
    const calls = Array.from({ length: copies }, () => idempotency.run(call, work).catch(codeOf));
    return { answers: await Promise.all(calls), runs };
  },

  /** Says 'started', and ends at a message with no command. */
  hold({ call }) {
    return idempotency.run(call, async () => {
      process.send('started');
      await once(process, 'finish');
      return 'held';
    });
  },

  /** An order row, a payment and a receipt row. It dies at the place that `crashAt` names. */
  checkout({ call, provider, crashAt }) {
    const pass = (place, value) => (place === crashAt ? die() : value);
    const insert = (table) => (tx) => {
      const inserted = sql(tx, `INSERT INTO ${table} VALUES ($1)`, call.key);
      const leave = () => pass(`inside ${table}`, `${table} row`);
      return inserted ? inserted.then(leave) : leave();
    };
    return idempotency.run(call, async ({ transact, step, downstreamKey, number }) => {
      const order = pass('after orders', await transact('order', insert('orders')));
      const pay = async () => pass('inside payment', await (await fetch(`${provider}/${downstreamKey('pay')}`)).text());
      const charge = pass('after payment', await step('payment', pay));
      const receipt = pass('after receipts', await transact('receipt', insert('receipts')));
      return { order, charge, receipt, number };
    });
  },
};

process.on('message', async ({ command, ...given }) => {
  if (command) process.send(await commands[command](given).catch(codeOf));
  else process.emit('finish');
});
process.send('ready');
