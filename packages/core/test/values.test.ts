import { isDeepStrictEqual } from 'node:util';
import { runInNewContext } from 'node:vm';
import { memoryStore } from '@onceward/store-memory';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { instanceOn, newCall } from './support/backends.js';
import { answerOf, failing, fingerprintOf } from './support/work.js';

const idempotency = instanceOn(memoryStore());
const RUNS = { seed: 7, numRuns: 500 };

const text = fc.oneof(
  fc.string({ unit: 'binary' }),
  fc.string({ unit: fc.constantFrom('a', '\xff', '\u0100', '\ud800', '\udc00', '\0'), maxLength: 80, size: 'max' }),
  fc.constantFrom('__proto__', 'constructor', 'toJSON', 'length', '0'),
);
const plainData = fc.anything({
  key: text,
  values: [
    text,
    fc.double(),
    fc.integer(),
    fc.boolean(),
    fc.date({ noInvalidDate: true }),
    fc.constantFrom(null, undefined),
  ],
  withBigInt: true,
  withMap: true,
  withSet: true,
  withTypedArray: true,
  withSparseArray: true,
  withNullPrototype: true,
  maxDepth: 3,
});

async function replayOf(value) {
  const call = newCall();
  await idempotency.run(call, () => value);
  return idempotency.run(call, failing);
}

async function isSameRequest(first, second) {
  const call = newCall();
  await idempotency.run({ ...call, payload: first }, () => true);
  const answer = await answerOf(idempotency.run({ ...call, payload: second }, failing));
  expect([true, 'mismatch']).toContain(answer);
  return answer === true;
}

describe('a replay', () => {
  it('is an equal copy of any plain data', async () => {
    const isCopied = async (value) => isDeepStrictEqual(await replayOf(value), value);
    await fc.assert(fc.asyncProperty(plainData, isCopied), RUNS);
  });

  const cycle = { members: new Set() };
  cycle.members.add(cycle);
  const loop = JSON.parse('{"__proto__":1}');
  loop.self = loop;
  const tangled = new Error('tangled', { cause: {} });
  tangled.cause.error = tangled;
  tangled.request = { error: tangled };
  it.each([
    ['undefined', undefined],
    ['odd numbers', [-0, Number.NaN, Number.NEGATIVE_INFINITY, 2n ** 80n]],
    ['a Buffer', { file: Buffer.from([0, 255]) }],
    ['bytes', [new ArrayBuffer(3), new DataView(new ArrayBuffer(2)), new BigInt64Array([-1n]), new Uint8Array()]],
    ['a RegExp and URLs', [/a"\//gi, new URL('http://localhost/?a=1'), new URLSearchParams('a=1&a=2')]],
    ['boxed values', [Object(1), Object('a'), Object(false)]],
    ['an error', Object.assign(new RangeError('too far', { cause: 1n }), { code: 'E_FAR' })],
    ['a member named __proto__', { ...JSON.parse('{"__proto__":{"admin":true}}'), at: new Date(0) }],
    ['a cycle', cycle],
    ['a cycle beside a member named __proto__', loop],
    ['a cycle through an error', tangled],
    ['deep nesting', JSON.parse(`${'['.repeat(300)}${']'.repeat(300)}`)],
    ['an object from another realm', runInNewContext('({ list: [1] })'), { list: [1] }],
  ])('keeps %s', async (_, value, expected = value) => {
    expect(isDeepStrictEqual(await replayOf(value), expected)).toBe(true);
  });

  it('is fresh: no caller can change what the next one gets', async () => {
    const call = newCall();
    for (let round = 0; round < 3; round++) {
      const result = await idempotency.run(call, () => ({ items: [] }));
      expect(result.items.push(round)).toBe(1);
    }
  });

  it("holds a view's own bytes, and none of the buffer around it", async () => {
    const replayed = await replayOf(new TextEncoder().encode('secret, mine').subarray(8));
    expect(Buffer.from(replayed.buffer).toString()).toBe('mine');
  });
});

function reordered(value) {
  if (Array.isArray(value)) return value.map(reordered);
  if (typeof value !== 'object' || value === null) return value;
  const members = Object.entries(value).map(([name, member]) => [name, reordered(member)]);
  return Object.fromEntries(members.reverse());
}

describe('a payload', () => {
  it('matches its own copy', async () => {
    const matches = ([value, copy]) => isSameRequest(value, copy);
    await fc.assert(fc.asyncProperty(fc.clone(plainData, 2), matches), RUNS);
  });

  it('matches itself with members reordered', async () => {
    const matches = (value) => isSameRequest(value, reordered(value));
    await fc.assert(fc.asyncProperty(fc.jsonValue({ stringUnit: 'binary' }), matches), RUNS);
  });

  it('matches no other, among many that are alike', async () => {
    const leaves = ['', 'a', 'b', 'ab', '1', 1, 1n, 0, -0, null, undefined, false, '\xff', '\u00ff\0', '\uff00'];
    const small = fc.anything({
      key: fc.constantFrom('', 'a', 'b'),
      values: [fc.constantFrom(...leaves)],
      maxKeys: 2,
      maxDepth: 2,
    });
    const seen = [];
    for (const payload of fc.sample(small, { seed: 7, numRuns: 4000 })) {
      seen.push([await fingerprintOf(payload), payload]);
    }
    const byFingerprint = new Map(seen);
    expect(byFingerprint.size).toBeGreaterThan(500);
    expect(seen.filter(([print, payload]) => !isDeepStrictEqual(byFingerprint.get(print), payload))).toEqual([]);
  });

  const long = 'x'.repeat(200_000);
  it.each([
    [
      [1, 2],
      [2, 1],
    ],
    [{ a: undefined }, {}],
    [[undefined], new Array(1)],
    [Number.NaN, null],
    [2 ** 32, 0],
    [new Date(0), new Date(0).toJSON()],
    [new Date(0), new Date(1)],
    [new Map([['a', 1]]), { a: 1 }],
    [new Map([['a', 1]]), new Map([['a', 2]])],
    [new Set([1]), [1]],
    [new Set([1]), new Set([2])],
    [Buffer.from('a'), 'a'],
    [new Int8Array([1]), new Uint8Array([1])],
    [/a/g, /a/i],
    [new URL('http://localhost/a'), new URL('http://localhost/b')],
    [JSON.parse('{"__proto__":1}'), JSON.parse('{"__proto__":2}')],
    [`${long}\ud800`, `${long}\ud801`],
    [
      [long, 'a', long],
      [long, 'b', long],
    ],
    [Buffer.from(`${long}a`), Buffer.from(`${long}b`)],
  ])('differs from its near twin (%#)', async (first, second) => {
    expect(await isSameRequest(first, second)).toBe(false);
  });

  it('is compared as it was when the call was made', async () => {
    const call = newCall({ payload: { items: [1] } });
    await idempotency.run(call, () => call.payload.items.push(2));
    expect(await idempotency.run({ ...call, payload: { items: [1] } }, failing)).toBe(2);
  });
});
