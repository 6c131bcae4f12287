import { randomUUID } from 'node:crypto';
import { createReadStream } from 'node:fs';
import http from 'node:http';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { idempotent, issueToken } from '@onceward/adapter-express';
import compression from 'compression';
import cors from 'cors';
import session from 'express-session';
import multer from 'multer';
import { BYTES, FILE, THIRDS } from '../support.js';

const head = (res) => res.status(201).location('/orders/1').cookie('sid', 'secret').type('application/octet-stream');
const HEAD = { Location: '/orders/1', 'Set-Cookie': 'sid=secret', 'Content-Type': 'application/octet-stream' };

function inThirds(res) {
  for (const third of THIRDS) res.write(third);
  res.end();
}

const ways = {
  send: (res) => head(res).send(BYTES),
  end: (res) => head(res).end(BYTES),
  'end with an encoding': (res) => head(res).end(BYTES.toString('hex'), 'hex'),
  write: (res) => inThirds(head(res)),
  'write with a length': (res) => inThirds(head(res).set('Content-Length', String(BYTES.length))),
  'write from a reused buffer': async (res) => {
    const reused = Buffer.alloc(1000);
    head(res);
    for (const third of THIRDS) {
      third.copy(reused);
      await new Promise((resolve) => res.write(reused, resolve));
    }
    res.end();
  },
  writeHead: (res) => res.writeHead(201, HEAD).end(BYTES),
  'writeHead with a list': (res) => res.writeHead(201, 'Made', Object.entries(HEAD).flat()).end(BYTES),
  flushHeaders: (res) => {
    head(res).flushHeaders();
    res.end(BYTES);
  },
  pipe: (res) => createReadStream(FILE, { highWaterMark: 500 }).pipe(head(res)),
  pipeline: (res) => pipeline(Readable.from(THIRDS), head(res)),
  sendFile: (res) => head(res).sendFile(FILE),
};

export function expressKit(name, express) {
  return {
    name,
    ways,
    parsers: ['before', 'after', 'none'],
    async start({ idempotency, options, work, count, errors, parser, appWide, way, before, neighbours }) {
      const app = express();
      const scope = (req) => req.user;
      const guard = idempotent(idempotency, { scope, ...options });
      const parsers = [express.json({ limit: '20mb' }), express.urlencoded({ extended: true }), multer().any()];
      if (neighbours) {
        app.use(compression({ filter: () => true }), cors({ origin: true }));
        app.use(session({ secret: 'test', resave: false, saveUninitialized: true }));
      }
      app.use((req, res, next) => {
        res.set('x-request-id', randomUUID());
        req.user = req.get('x-user');
        if (req.user === undefined) res.status(401).end();
        else next();
      });
      app.post('/token', issueToken(idempotency, { scope }));
      if (parser === 'before') app.use(parsers);
      if (appWide) app.use(guard);

      const router = express.Router();
      router.all('/', appWide ? [] : guard, parser === 'after' ? parsers : [], async (req, res) => {
        if (way) {
          count();
          await before?.();
          await ways[way](res);
          return;
        }
        const body = parser === 'none' ? (await buffer(req)).toString() : req.body;
        const answer = await work({ attempt: req.idempotency, body, files: req.files?.map((file) => file.buffer) });
        res.status(answer.status).set(answer.headers ?? {});
        if (answer.stream) await pipeline(Readable.from(answer.stream), res);
        else if (answer.json) res.json(answer.json);
        else res.end(answer.body);
      });
      app.use(['/orders', '/refunds'], router);
      app.use((error, _req, res, next) => {
        errors.push(error);
        if (res.headersSent) next(error);
        else res.status(error.status ?? 500).end();
      });
      return http.createServer(app);
    },
  };
}
