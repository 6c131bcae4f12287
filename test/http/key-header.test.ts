import { attemptOf, withIdempotency } from '@onceward/adapter-fetch';
import { createIdempotency } from '@onceward/core';
import { memoryStore } from '@onceward/store-memory';
import fc from 'fast-check';
import { expect, test } from 'vitest';

const SEEDED = { seed: 20270102, numRuns: 400 };
const printable = fc.string({ unit: fc.constantFrom(...'"\\,; a=', '~'), minLength: 1, maxLength: 255 });
const anyPrintable = fc.oneof(printable, fc.string({ unit: 'grapheme-ascii', minLength: 1, maxLength: 255 }));

/** The key that the handler saw, or the code of the refusal. */
async function read(header) {
  const handler = (request) => Response.json({ key: attemptOf(request).key });
  const POST = withIdempotency(createIdempotency({ store: memoryStore() }), { scope: 'shared' }, handler);
  const answer = await POST(
    new Request('http://localhost/', { method: 'POST', headers: { 'idempotency-key': header } }),
  );
  return answer.json();
}

test('every printable key comes through its quoted form', () =>
  fc.assert(
    fc.asyncProperty(anyPrintable, async (key) => {
      expect(await read(`"${key.replace(/["\\]/g, '\\$&')}"`)).toEqual({ key });
    }),
    SEEDED,
  ));

test('a bare key comes through as it is', () =>
  fc.assert(
    fc.asyncProperty(anyPrintable, async (key) => {
      fc.pre(key === key.trim() && !key.startsWith('"') && !key.includes(', '));
      expect(await read(key)).toEqual({ key });
    }),
    SEEDED,
  ));

test('any header gives a valid key or key-invalid, never a crash', () => {
  const byte = fc.integer({ min: 1, max: 255 }).filter((code) => code !== 10 && code !== 13);
  const header = fc.string({
    unit: fc.oneof(
      printable,
      byte.map((code) => String.fromCharCode(code)),
    ),
    maxLength: 40,
  });
  return fc.assert(
    fc.asyncProperty(header, async (text) => {
      const { key, code } = await read(text);
      if (key === undefined) expect(code).toBe('key-invalid');
      else expect(key).toMatch(/^[ -~]{1,255}$/);
    }),
    SEEDED,
  );
});
