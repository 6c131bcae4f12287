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
      "dd9458ca-d77f-407a-8eeb-2ebbb48a7595",
      "XXfHBTu1eR9oVsgaKNwauJTK",
      "lj_lJbUyZzhEQpztQ5XzxRhi",
      "zuYCpodIFJER5cwnjjE1PJXc",
      "B22Vj5BsA1J0milCsGO7NM-4",
      "hDIK2bcb9rQPvDGkjVn7zZQM",
      "hG8xdYMcneYhI-33uRZyaaRD",
      "LsY_i2q8wiGOp9CYqGTH2BDU",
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
      "builtIns": "rFd66kMBrMS2wKEkbtdGSPF71:2:j1",
      "json": "JzBHE2gJxEG8RLupAFVqvqfz1:2:j1",
      "long": "TM2Ur5jsNb961XnDEydEh-d71:2:j1",
      "none": "bjQLnP-zepicpUTmu3gKLHiQ1:2:j1",
      "oddities": "UZGckUW4ni9wjjaC4SdGjzNS1:2:j1",
    }
  `);
});
