import { randomUUID } from 'node:crypto';
import { idempotent } from '@onceward/adapter-express';
import { createIdempotency } from '@onceward/core';
import { tempDir, until } from '@onceward/services';
import compression from 'compression';
import timeout from 'connect-timeout';
import express5 from 'express';
import express4 from 'express4';
import multer from 'multer';
import { describe, expect, onTestFinished, test } from 'vitest';
import { BOTH_PACES, onEachStore } from './matrix.js';
import { BYTES, gate, multipart, start } from './support.js';

onEachStore(BOTH_PACES, (store) => {
  describe.each([
    ['Express 5', express5],
    ['Express 4', express4],
  ])('%s', (_, express) => {
    async function serve(build) {
      const app = express().set('env', 'test');
      const errors = [];
      const idempotency = createIdempotency({ store: store(), namespace: randomUUID() });
      build(app, (options) => idempotent(idempotency, { scope: 'shared', ...options }));
      app.use((error, _req, _res, next) => {
        errors.push(error);
        next(error);
      });
      const server = app.listen(0, '127.0.0.1');
      await new Promise((resolve) => server.on('listening', resolve));
      onTestFinished(() => server.close().closeAllConnections());
      const send = (request = {}) => start(server.address().port, request).answer;
      const retry = async () => {
        await until(async () => (await send()).code !== 'in-progress');
        return send();
      };
      return { send, retry, errors, idempotency };
    }

    test.each([
      ['throws', (next) => next.missing()],
      ['rejects', () => Promise.reject(new Error('boom'))],
      ['passes an error on', (next) => next(new Error('boom'))],
    ])('a handler that %s after part of its answer frees the key', async (_, fail) => {
      for (const appWide of [false, true]) {
        let runs = 0;
        const { send } = await serve((app, guard) => {
          if (appWide) app.use(guard());
          app.post('/orders', appWide ? [] : guard(), (_req, res, next) => {
            if (++runs > 1) return res.json({ runs });
            res.write('part');
            return fail(next);
          });
        });
        await expect(send()).rejects.toThrow();
        expect((await send()).json).toEqual({ runs: 2 });
      }
    });

    test('a throw after res.json changes nothing that is stored', async () => {
      const { send, errors } = await serve((app, guard) =>
        app.post('/orders', guard(), (_req, res) => {
          res.status(201).json({ made: true });
          throw new Error('too late');
        }),
      );
      const made = {
        status: 201,
        json: { made: true },
        headers: { 'content-type': 'application/json; charset=utf-8' },
      };
      expect(await send()).toMatchObject(made);
      expect(await send()).toMatchObject({ ...made, replayed: true });
      expect(errors).toHaveLength(1);
    });

    const ownTimer = (_req, res, next) => {
      setTimeout(() => res.headersSent || res.status(503).send('too slow'), 300);
      next();
    };
    const answerLate = (res) => res.headersSent || res.json({ late: true });
    const layouts = {
      'connect-timeout ahead': (guard, opened) => [
        timeout(300),
        guard,
        async (_req, res) => answerLate(await opened.then(() => res)),
      ],
      'connect-timeout behind': (guard, opened) => [
        guard,
        timeout(300),
        (_req, res) => void opened.then(() => answerLate(res)),
      ],
      'a timer ahead of a callback handler': (guard, opened) => [
        ownTimer,
        guard,
        (_req, res) => void opened.then(() => answerLate(res)),
      ],
      'a timer behind': (guard, opened) => [
        guard,
        ownTimer,
        async (_req, res) => answerLate(await opened.then(() => res)),
      ],
    };

    test.each(Object.keys(layouts))('a timeout by %s keeps the key for the late answer', async (name) => {
      const { open, opened } = gate();
      const { send, retry } = await serve((app, guard) => app.post('/orders', layouts[name](guard(), opened)));
      expect((await send()).status).toBe(503);
      expect((await send()).code).toBe('in-progress');
      open();
      expect(await retry()).toMatchObject({
        status: 200,
        replayed: true,
        json: { late: true },
        headers: { 'content-type': 'application/json; charset=utf-8' },
      });
    });

    test.each([
      ['ends in silence', () => {}, 410],
      ['throws', () => Promise.reject(new Error('boom')), 200],
    ])('after a timeout, a handler that %s', async (_, end, status) => {
      const { open, opened } = gate();
      const handler = async (req, res) => {
        await opened;
        return req.timedout ? end() : res.json({});
      };
      const { send, retry } = await serve((app, guard) => app.post('/orders', timeout(300), guard(), handler));
      expect((await send()).status).toBe(503);
      open();
      expect((await retry()).status).toBe(status);
    });

    test("a handler's own 503 frees the key once it has tidied up", async () => {
      const { open, opened } = gate();
      let runs = 0;
      const handler = async (_req, res) => {
        res.status(++runs === 1 ? 503 : 201).json({ runs });
        await opened;
      };
      const { send, retry } = await serve((app, guard) => app.post('/orders', guard(), handler));
      await send();
      open();
      expect((await retry()).json).toEqual({ runs: 2 });
    });

    test("app-wide and on the route together: one claim, with the route's ttlMs", async () => {
      const { send, idempotency } = await serve((app, guard) => {
        app.use(guard());
        app.post('/orders', guard({ ttlMs: 10 ** 9 }), express.json(), (req, res) => res.json(req.body));
      });
      expect(await send()).toMatchObject({ status: 200, json: { amount: 10 } });
      expect((await send()).replayed).toBe(true);
      expect((await idempotency.inspect({ scope: 'shared', key: 'K' })).expiresInMs).toBeGreaterThan(10 ** 8);
    });

    test.each([{ afterCrash: 'hold' }, { leaseMs: 5 }, { fingerprint: () => 'all the same' }])(
      "a route's %j is refused behind an app-wide guard, not ignored",
      async (options) => {
        const { send, errors } = await serve((app, guard) => {
          app.use(guard());
          app.post('/orders', guard(options), (_req, res) => res.json({}));
        });
        expect((await send()).status).toBe(500);
        expect(errors[0].message).toContain(`"${Object.keys(options)[0]}" differs`);
      },
    );

    test('no spelling of a path runs a business key again', async () => {
      let runs = 0;
      const { send } = await serve((app, guard) =>
        app.post('/orders/:id', guard({ key: (req) => Number(req.params.id) }), (_req, res) => res.json(++runs)),
      );
      for (const path of ['/orders/7', '/orders/007', '/Orders/7/', '/orders/%37']) await send({ path });
      expect(runs).toBe(1);
    });

    test('uploads on disk are compared by their content', async () => {
      const upload = multer({ dest: tempDir('uploads').path }).single('file');
      const { send } = await serve((app, guard) => app.post('/orders', upload, guard(), (_req, res) => res.json({})));
      await send(multipart('a', [['file', BYTES, 'a.bin']]));
      expect((await send(multipart('b', [['file', BYTES, 'a.bin']]))).replayed).toBe(true);
      expect((await send(multipart('a', [['file', 'other', 'a.bin']]))).code).toBe('mismatch');
    });

    const drain = (req, _res, next) => req.on('end', next).resume();
    const elsewhere = {
      _handleFile: (_req, { stream }, done) => stream.on('end', () => done(null, {})).resume(),
      _removeFile() {},
    };
    test.each([
      ['a body that was read and dropped', () => [express.urlencoded({ extended: false }), drain], {}, {}],
      [
        'an upload that went elsewhere',
        () => multer({ storage: elsewhere }).any(),
        {},
        multipart('a', [['f', BYTES, 'a']]),
      ],
      ['a fingerprint of an unparsed body', () => [], { fingerprint: (req) => ({ amount: req.body?.amount }) }, {}],
      ['a business key of an unparsed body', () => [], { key: (req) => req.body?.amount, required: false }, {}],
    ])('%s is a set-up error, not an empty body', async (_, ahead, options, request) => {
      const { send, errors } = await serve((app, guard) =>
        app.post('/orders', ahead(), guard(options), (_req, res) => res.json({})),
      );
      expect((await send(request)).status).toBe(500);
      expect(errors).toMatchObject([{ code: 'invalid-setup', message: expect.stringContaining('Put ') }]);
    });

    test('middleware that listens to the body hears it once', async () => {
      const listen = (req, _res, next) => {
        req.heard = '';
        req.on('data', (chunk) => {
          req.heard += chunk;
        });
        next();
      };
      const echo = (req, res) => res.json([req.heard, req.body]);
      const { send } = await serve((app, guard) => app.post('/orders', listen, guard(), express.json(), echo));
      expect((await send()).json).toEqual(['{"amount":10}', { amount: 10 }]);
    });

    test('an empty chunked body still reaches a later parser', async () => {
      const echo = (req, res) => res.json({ body: req.body });
      const { send } = await serve((app, guard) => app.post('/orders', guard(), express.json(), echo));
      expect(await send({ body: '', chunked: true })).toMatchObject({ status: 200, json: { body: {} } });
    });

    test('compression behind the adapter is replayed with its encoding', async () => {
      const { send } = await serve((app, guard) =>
        app.post('/orders', guard(), compression(), (_req, res) => res.type('text').send('x'.repeat(5000))),
      );
      const request = { headers: { 'accept-encoding': 'gzip' } };
      const { bytes } = await send(request);
      expect(await send(request)).toMatchObject({ bytes, replayed: true, headers: { 'content-encoding': 'gzip' } });
    });

    test('a header that the handler removed stays removed', async () => {
      const handler = (_req, res) => {
        res.removeHeader('x-powered-by');
        res.redirect(303, '/done');
      };
      const { send } = await serve((app, guard) => app.post('/orders', guard(), handler));
      await send();
      const { headers, status } = await send();
      expect([status, headers.location, headers['x-powered-by']]).toEqual([303, '/done', undefined]);
    });
  });
});
