import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { onEveryAdapter } from './matrix.js';
import { BYTES, form, multipart } from './support.js';

const octets = (body) => ({ headers: { 'content-type': 'application/octet-stream' }, body });
const upload = (boundary, bytes = BYTES, name = 'a.bin') =>
  multipart(boundary, [
    ['note', 'hi'],
    ['file', bytes, name],
  ]);

const SAME = {
  'JSON order and spacing': [
    { body: '{"a":1,"b":{"c":[1,2],"d":"é"}}' },
    { body: '{ "b": {"d":"\\u00e9", "c":[1, 2.0]},\r\n"a": 1 }' },
  ],
  'the case and charset of the type': [{}, { headers: { 'content-type': 'application/json; charset=UTF-8' } }],
  'chunked or not': [{}, { chunked: true }],
  'query order and escapes': [{ path: '/orders?a=1&b=x+y' }, { path: '/orders?b=x%20y&%61=1&' }],
  'a fresh access token': [
    { path: '/orders?access_token=1', headers: { authorization: 'Bearer 1' } },
    { path: '/orders?access_token=2', headers: { authorization: 'Bearer 2' } },
  ],
  'form field order': [form('a=1&b=2'), form('b=2&a=1')],
  'the multipart boundary': [upload('one'), upload('two')],
  'multipart field order': [
    upload('one'),
    multipart('two', [
      ['file', BYTES, 'a.bin'],
      ['note', 'hi'],
    ]),
  ],
};

const OTHER = {
  amount: [{ json: { amount: 10 } }, { json: { amount: 99 } }],
  'the type of a value': [{ json: { amount: 10 } }, { json: { amount: '10' } }],
  'array order': [{ json: [1, 2] }, { json: [2, 1] }],
  path: [{ path: '/orders' }, { path: '/refunds' }],
  method: [{}, { method: 'PUT' }],
  'a query or none': [{ path: '/orders?preview=1' }, {}],
  'the order of one query field': [{ path: '/orders?a=1&a=2' }, { path: '/orders?a=2&a=1' }],
  'query bytes that are not UTF-8': [{ path: '/orders?a=%E9' }, { path: '/orders?a=%E8' }],
  'a form value': [form('a=1'), form('a=2')],
  'the order of one form field': [form('a=1&a=2'), form('a=2&a=1')],
  "a file's content": [upload('one'), upload('one', BYTES.subarray(1))],
  "a file's name": [upload('one'), upload('one', BYTES, 'b.bin')],
};

const SAME_RAW = {
  compression: [{}, { headers: { 'content-encoding': 'gzip' }, body: gzipSync('{"amount":10}') }],
  'escaping in a form': [form('a=é'), form('a=%c3%A9')],
  'a BOM': [{}, { body: '\ufeff{"amount":10}' }],
  'UTF-16': [
    {},
    {
      headers: { 'content-type': 'Application/JSON;charset="utf-16le"' },
      body: Buffer.from('{"amount":10}', 'utf16le'),
    },
  ],
  'an empty body, chunked or not': [{ body: '' }, { body: '', chunked: true }],
};

const OTHER_RAW = {
  bytes: [octets(Buffer.from([0xff])), octets(Buffer.from([0xfe]))],
  'digits that a double drops': [{ body: '{"id":9007199254740992}' }, { body: '{"id":9007199254740993}' }],
  'malformed JSON': [{ body: '{"a":1' }, { body: '{"a":2' }],
  'a Latin-1 field': [multipart('b', [['a', Buffer.from([0xe9])]]), multipart('b', [['a', Buffer.from([0xe8])]])],
  'a body or none': [{ body: '' }, {}],
};

onEveryAdapter(['redis'], (app, kit) => {
  describe.each(kit.parsers)('with the parser %s', (parser) => {
    const raw = parser === 'none';

    test.each(Object.entries({ ...SAME, ...(raw && SAME_RAW) }))(
      'a retry may differ in %s',
      async (_, [first, retry]) => {
        const shop = await app({ parser });
        expect((await shop.send(first)).status).toBe(201);
        expect(await shop.send(retry)).toMatchObject({ status: 201, replayed: true });
      },
    );

    test.each(Object.entries({ ...OTHER, ...(raw && OTHER_RAW) }))(
      '%s makes another request',
      async (_, [first, other]) => {
        const shop = await app({ parser });
        expect((await shop.send(first)).status).toBe(201);
        expect(await shop.send(other)).toMatchObject({ status: 422, code: 'mismatch' });
        expect(await shop.send(first)).toMatchObject({ replayed: true, json: { run: 1 } });
      },
    );

    test('the handler still gets the whole body', async () => {
      const json = { text: 'x'.repeat(900_000) };
      const seen = [];
      const shop = await app({ parser, work: ({ body, files }) => void seen.push(raw ? body : (files?.[0] ?? body)) });
      await shop.send({ key: '1', json });
      await shop.send({ key: '2', json, chunked: true });
      expect(seen).toEqual(Array(2).fill(raw ? JSON.stringify(json) : json));
      await shop.send({ key: '3', ...upload('b') });
      expect(seen[2]).toEqual(raw ? upload('b').body.toString() : BYTES);
    });

    test('a deeply nested body is refused, and spoils no key', async () => {
      const shop = await app({ parser });
      const nested = (depth) => ({ body: '['.repeat(depth) + ']'.repeat(depth) });
      expect(await shop.send(nested(257))).toMatchObject({ status: 413, code: 'request-too-large' });
      expect((await shop.send(nested(100_000))).code).toBe('request-too-large');
      expect(await shop.send(nested(256))).toMatchObject({ status: 201, json: { run: 1 } });
    });
  });

  test.each([false, true])('an oversized body is refused (chunked: %s)', async (chunked) => {
    const shop = await app({ parser: 'none', options: { maxRequestBytes: 1000 } });
    expect(await shop.send({ ...octets(Buffer.alloc(1001)), chunked })).toMatchObject({
      status: 413,
      code: 'request-too-large',
    });
    expect(await shop.send({ ...octets(Buffer.alloc(1000)), chunked })).toMatchObject({
      status: 201,
      json: { run: 1 },
    });
  });

  test('a form with more than 10,000 fields is refused', async () => {
    const shop = await app({ parser: 'none' });
    expect((await shop.send(form(`${'%E9=1&'.repeat(10_000)}a`))).code).toBe('request-too-large');
    expect((await shop.send(multipart('b', Array(10_001).fill(['a', '1'])))).code).toBe('request-too-large');
    expect(await shop.send(form(`${'%E9=1&'.repeat(9999)}a`))).toMatchObject({ status: 201, json: { run: 1 } });
  });

  test('a body that inflates past the limit is refused', async () => {
    const shop = await app({ parser: 'none', options: { maxRequestBytes: 1000 } });
    const answer = await shop.send({ headers: { 'content-encoding': 'gzip' }, body: gzipSync(' '.repeat(100_000)) });
    expect([answer.code, shop.runs]).toEqual(['request-too-large', 0]);
  });

  test('a corrected request gets 422, never the old 400', async () => {
    const shop = await app({ work: ({ body }) => (body.amount < 0 ? { status: 400, json: {} } : undefined) });
    expect((await shop.send({ json: { amount: -1 } })).status).toBe(400);
    expect((await shop.send({ json: { amount: 1 } })).status).toBe(422);
  });

  test('a handler that changes the body changes no fingerprint', async () => {
    const shop = await app({ work: ({ body }) => void Object.assign(body, { at: Math.random() }) });
    await shop.send();
    expect((await shop.send()).replayed).toBe(true);
  });

  test('`fingerprint` chooses what a retry must repeat', async () => {
    const shop = await app({ options: { fingerprint: kit.businessKey ?? ((request) => request.body.orderNo) } });
    await shop.send({ json: { orderNo: 1, sentAt: 1 } });
    expect((await shop.send({ json: { orderNo: 1, sentAt: 2 } })).replayed).toBe(true);
    expect((await shop.send({ json: { orderNo: 2, sentAt: 1 } })).status).toBe(422);
    expect((await shop.send({ json: { orderNo: 1 }, path: '/refunds' })).status).toBe(422);
  });
});
