// These are the stored format. If one changes, the records of earlier releases are stranded, and their work runs again.
import { memoryStore } from '@onceward/store-memory';
import { expect, it } from 'vitest';
import { instanceOn } from './support/backends.js';
import { fingerprintOf, watched } from './support/work.js';

it('pins ids and downstream keys', async () => {
  const store = watched(memoryStore());
  const call = { name: 'charge', key: 'order-7' };
  const downstream = await instanceOn(store).run(call, ({ downstreamKey }) => downstreamKey('pay'));
  await instanceOn(store, { namespace: 'shop' }).inspect({ ...call, scope: 'é' });
  for (const locator of [
    { ...call, key: '\ud800' },
    { key: 'k', scope: 7 },
    { key: 'k', scope: 7, route: 'POST /pay' },
  ]) {
    await instanceOn(store).inspect(locator);
  }
  await instanceOn(store).tokens.check('A'.repeat(22), { scope: 7 });
  expect([downstream, ...new Set(store.batches.flat().map(({ id }) => id))]).toMatchInlineSnapshot(`
    [
      "93c124a1-5577-4faf-8b19-d9c1f2910e82",
      "XXfHBTu1eR9oVsgaKNwauJTKaVpffsrC37vFjElVg7E",
      "lj_lJbUyZzhEQpztQ5XzxRhiQAgXCdL2_BLr48UHcfk",
      "zuYCpodIFJER5cwnjjE1PJXcMUHUGibI5017utmnHWw",
      "B22Vj5BsA1J0milCsGO7NM-4LWvifNqwVheslyBzrTg",
      "hDIK2bcb9rQPvDGkjVn7zZQM0Lw1q6TBLoH_4jqWBc4",
      "hG8xdYMcneYhI-33uRZyaaRDU8ZGzLxWNxsUzm_9-Ms",
      "LsY_i2q8wiGOp9CYqGTH2BDUZD9HBeckkxhVmrkUhVA",
    ]
  `);
});

it('pins fingerprints, the first time and again', async () => {
  const payloads = {
    none: undefined,
    json: { b: [1, -1.5, 2 ** 40, null, true, false], a: { text: 'aé😀', empty: {} } },
    oddities: [undefined, new Array(1), -0, Number.NaN, -12n, '\ud800'],
    long: ['é'.repeat(65), `${'x'.repeat(65)}\ud800`, 'x'.repeat(100_000), Buffer.alloc(100_000, 1)],
    builtIns: [new Date(0), /a/g, new Map([[1, 2]]), new Set([2, 1]), new Int16Array([1]), new URL('http://localhost')],
  };
  const all = async () => {
    const entries = Object.entries(payloads).map(async ([name, payload]) => [name, await fingerprintOf(payload)]);
    return Object.fromEntries(await Promise.all(entries));
  };
  const first = await all();
  expect(await all()).toEqual(first);
  expect(first).toMatchInlineSnapshot(`
    {
      "builtIns": "437cHca-uaxXHpDUJxo5SjzefRyS0deP6KBjUjnPedQ",
      "json": "JzBHE2gJxEG8RLupAFVqvqfzCdXsXyGNQmxlhuOot2w",
      "long": "TM2Ur5jsNb961XnDEydEh-d7ws8uqrCROe69Nt9zNYA",
      "none": "bjQLnP-zepicpUTmu3gKLHiQHT-zNzh2hRGjBhevoB0",
      "oddities": "UZGckUW4ni9wjjaC4SdGjzNSC0ZiArfFxmfLiqAtFBs",
    }
  `);
});
