import { randomUUID } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { createAdaptorServer } from '@hono/node-server';
import { attemptOf, issueToken, withIdempotency } from '@onceward/adapter-fetch';
import * as middleware from '@onceward/adapter-fetch/hono';
import { Hono } from 'hono';
import { compress } from 'hono/compress';
import { setCookie } from 'hono/cookie';
import { cors } from 'hono/cors';
import { BYTES, FILE, THIRDS } from '../support.js';

const HEAD = { location: '/orders/1', 'set-cookie': 'sid=secret', 'content-type': 'application/octet-stream' };
const made = (body, extra) => new Response(body, { status: 201, headers: { ...HEAD, ...extra } });

const ways = {
  bytes: () => made(BYTES),
  blob: () => made(new Blob(THIRDS)),
  stream: () => made(ReadableStream.from(THIRDS)),
  file: () => made(ReadableStream.from(createReadStream(FILE, { highWaterMark: 500 }))),
  'file with a length': () => made(ReadableStream.from(createReadStream(FILE)), { 'content-length': BYTES.length }),
};

/** `reader` is a Request, or Hono's wrapper of one. */
async function read(reader, type = '') {
  if (type.startsWith('application/json')) return { body: await reader.json() };
  if (!/form/.test(type)) return {};
  const fields = [...(await reader.formData())];
  const files = fields.filter(([, value]) => typeof value !== 'string');
  return {
    body: Object.fromEntries(fields),
    files: await Promise.all(files.map(async ([, file]) => Buffer.from(await file.arrayBuffer()))),
  };
}

async function answerWith({ work, count, way, before, parser }, reader, request) {
  if (way) {
    count();
    await before?.();
    return ways[way]();
  }
  let attempt;
  try {
    attempt = attemptOf(request);
  } catch {}
  const type = request.headers.get('content-type') ?? '';
  const content = parser === 'none' || !request.body ? { body: await reader.text() } : await read(reader, type);
  const { status, headers, json, body, stream } = await work({ attempt, ...content });
  if (json) return Response.json(json, { status, headers });
  return new Response(stream ? ReadableStream.from(stream) : body, { status, headers });
}

/** Hono stands in for whichever framework hosts the handlers. */
function host({ errors, neighbours }) {
  const app = new Hono();
  if (neighbours) {
    app.use(compress({ contentTypeFilter: () => true }), cors({ origin: (origin) => origin }), async (c, next) => {
      await next();
      setCookie(c, 'session', randomUUID());
    });
  }
  app.onError((error, c) => {
    errors.push(error);
    return c.body(null, error.status ?? 500);
  });
  return app;
}

const listen = (app) => createAdaptorServer({ fetch: app.fetch, overrideGlobalObjects: false });

export const fetchKit = {
  name: 'fetch handler',
  ways,
  parsers: ['after', 'none'],
  businessKey: async (request) => (await request.json()).orderNo,
  async start(setup) {
    const { idempotency, options } = setup;
    const app = host(setup);
    const scope = (request) => request.headers.get('x-user');
    app.use(async (c, next) => {
      if (c.req.header('x-user') === undefined) return c.body(null, 401);
      await next();
      c.header('x-request-id', randomUUID());
    });
    const issue = issueToken(idempotency, { scope });
    const handler = withIdempotency(idempotency, { scope, ...options }, (request) =>
      answerWith(setup, request, request),
    );
    app.post('/token', (c) => issue(c.req.raw));
    app.all('*', (c) => handler(c.req.raw));
    return listen(app);
  },
};

export const honoKit = {
  name: 'Hono',
  ways,
  parsers: ['before', 'after', 'none'],
  businessKey: async (c) => (await c.req.json()).orderNo,
  async start(setup) {
    const { idempotency, options, parser, appWide } = setup;
    const app = host(setup);
    const scope = (c) => c.req.header('x-user');
    const guard = middleware.idempotent(idempotency, { scope, ...options });
    app.use(async (c, next) => {
      if (c.req.header('x-user') === undefined) return c.body(null, 401);
      c.res.headers.set('x-request-id', randomUUID());
      await next();
    });
    app.post('/token', middleware.issueToken(idempotency, { scope }));
    if (parser === 'before') {
      app.post('*', async (c, next) => {
        await read(c.req, c.req.header('content-type'));
        await next();
      });
    }
    if (appWide) app.use(guard);
    app.all('*', ...(appWide ? [] : [guard]), (c) => answerWith(setup, c.req, c.req.raw));
    return listen(app);
  },
};
