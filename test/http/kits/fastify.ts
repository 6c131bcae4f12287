import { randomUUID } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import compress from '@fastify/compress';
import cookie from '@fastify/cookie';
import cors from '@fastify/cors';
import formbody from '@fastify/formbody';
import multipart from '@fastify/multipart';
import session from '@fastify/session';
import { idempotencyPlugin, issueToken } from '@onceward/adapter-fastify';
import fastify from 'fastify';
import { BYTES, FILE, THIRDS } from '../support.js';

const HEAD = { location: '/orders/1', 'set-cookie': 'sid=secret', 'content-type': 'application/octet-stream' };
const head = (reply) => reply.code(201).headers(HEAD);

const ways = {
  'return a buffer': (reply) => {
    head(reply);
    return BYTES;
  },
  'return send': (reply) => head(reply).send(BYTES),
  'send without return': (reply) => {
    head(reply).send(BYTES);
  },
  'send later': (reply) => {
    setTimeout(() => head(reply).send(BYTES), 5);
    return reply;
  },
  file: (reply) => head(reply).send(createReadStream(FILE, { highWaterMark: 500 })),
  'file with a length': (reply) => head(reply).header('content-length', BYTES.length).send(createReadStream(FILE)),
  'web stream': (reply) => head(reply).send(ReadableStream.from(THIRDS)),
  Response: () => new Response(BYTES, { status: 201, headers: HEAD }),
  hijack: (reply) => {
    reply.hijack();
    reply.raw.writeHead(201, { ...reply.getHeaders(), ...HEAD });
    for (const third of THIRDS) reply.raw.write(third);
    reply.raw.end();
  },
  raw: (reply) => {
    reply.raw.writeHead(201, { ...reply.getHeaders(), ...HEAD }).end(BYTES);
  },
};

export const fastifyKit = {
  name: 'Fastify',
  ways,
  parsers: ['before', 'none'],
  async start({ idempotency, options, work, count, errors, parser, appWide, way, before, neighbours }) {
    const app = fastify({ bodyLimit: 20_000_000 });
    const scope = (request) => request.user;
    if (neighbours) {
      await app.register(compress, { customTypes: /./ });
      await app.register(cors, { origin: true });
      await app.register(cookie);
      await app.register(session, { secret: 'a test secret of thirty-two characters', cookie: { secure: false } });
    }
    if (parser === 'none') {
      app.removeAllContentTypeParsers();
      app.addContentTypeParser('*', (_request, _payload, done) => done(null));
    } else {
      await app.register(formbody);
      await app.register(multipart);
    }
    app.addHook('onRequest', async (_request, reply) => {
      reply.header('x-request-id', randomUUID());
    });
    app.setErrorHandler((error, _request, reply) => {
      errors.push(error);
      reply.code(error.status ?? error.statusCode ?? 500).send();
    });
    await app.register(idempotencyPlugin, { idempotency, scope, ...(appWide && { global: true, ...options }) });

    // On the route, where a plugin's own hook would run too early.
    const preHandler = async (request, reply) => {
      request.user = request.headers['x-user'];
      if (request.user === undefined) return reply.code(401).send();
    };
    app.post('/token', { preHandler }, issueToken(idempotency, { scope }));
    for (const url of ['/orders', '/refunds']) {
      const config = appWide ? {} : { idempotent: options ?? true };
      app.all(url, { preHandler, config }, async (request, reply) => {
        if (way) {
          count();
          await before?.();
          return ways[way](reply);
        }
        const body = parser === 'none' ? (await buffer(request.raw)).toString() : request.body;
        const files = [];
        if (request.isMultipart?.()) for await (const file of request.files()) files.push(await file.toBuffer());
        const answer = await work({ attempt: request.idempotency, body, files });
        reply.code(answer.status).headers(answer.headers ?? {});
        return answer.stream ? Readable.from(answer.stream) : (answer.json ?? answer.body);
      });
    }
    await app.listen({ host: '127.0.0.1', port: 0 });
    return app.server;
  },
};
