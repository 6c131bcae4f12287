import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { connect } from 'node:http2';
import { buffer } from 'node:stream/consumers';
import multipartPlugin from '@fastify/multipart';
import { idempotencyPlugin } from '@onceward/adapter-fastify';
import { createIdempotency } from '@onceward/core';
import { until } from '@onceward/services';
import fastify from 'fastify';
import { expect, onTestFinished, test } from 'vitest';
import { BOTH_PACES, onEachStore } from './matrix.js';
import { BYTES, gate, multipart, start } from './support.js';

const config = { idempotent: true };

onEachStore(BOTH_PACES, (store) => {
  async function serve(build) {
    const app = fastify({ forceCloseConnections: true });
    const idempotency = createIdempotency({ store: store(), namespace: randomUUID() });
    await build(app, (options, on = app) =>
      on.register(idempotencyPlugin, { idempotency, scope: 'shared', ...options }),
    );
    await app.listen({ host: '127.0.0.1', port: 0 });
    onTestFinished(() => app.close());
    const send = (request = {}) => start(app.server.address().port, request).answer;
    const retry = async (request) => {
      await until(async () => (await send(request)).code !== 'in-progress');
      return send(request);
    };
    return { app, send, retry };
  }

  const withRoute = (route, handler) =>
    serve(async (app, register) => {
      await register();
      app.post('/orders', { config, ...route }, handler);
    });

  test('routes opt in, and out of `global`', async () => {
    for (const global of [false, true]) {
      const { send } = await serve(async (app, register) => {
        await register({ global });
        app.post('/orders', async () => ({}));
        app.post('/refunds', { config: { idempotent: !global } }, async () => ({}));
      });
      expect((await send({ key: null })).status).toBe(global ? 400 : 200);
      expect((await send({ key: null, path: '/refunds' })).status).toBe(global ? 200 : 400);
      expect((await send({ key: null, path: '/nowhere' })).status).toBe(404);
    }
  });

  test('a route added before the plugin has loaded refuses to run unprotected', async () => {
    const { send } = await serve((app, register) => {
      register();
      app.post('/orders', { config }, async () => ({}));
    });
    expect(await send()).toMatchObject({
      status: 500,
      json: { message: expect.stringContaining('await app.register') },
    });
  });

  test.each([{ idempotent: true }, { config: { idempotency: true } }])('the slip %j is refused', async (route) => {
    await expect(withRoute({ config: {}, ...route }, async () => ({}))).rejects.toThrow('config: { idempotent: true }');
  });

  test('the nearest registration decides', async () => {
    const { send } = await serve(async (app, register) => {
      await register({ global: true });
      await app.register(async (child) => {
        await register({ scope: (request) => request.headers['x-user'] }, child);
        child.post('/orders', { config }, async (request) => ({ user: request.headers['x-user'] }));
      });
    });
    await send({ user: 'ann' });
    expect(await send({ user: 'bob' })).toMatchObject({ status: 200, json: { user: 'bob' } });
    expect((await send({ user: 'bob' })).replayed).toBe(true);
  });

  test('the fingerprint is of the body before validation', async () => {
    const body = { type: 'object', additionalProperties: false, properties: { amount: { type: 'number' } } };
    const { send } = await withRoute({ schema: { body } }, async (request) => request.body);
    expect((await send({ json: { amount: 'x' } })).status).toBe(400);
    expect((await send({ json: { amount: 1, dropped: 1 } })).json).toEqual({ amount: 1 });
    expect((await send({ json: { amount: 1, dropped: 2 } })).code).toBe('mismatch');
  });

  test('uploads attached to the body are compared by their content', async () => {
    const { send } = await serve(async (app, register) => {
      await app.register(multipartPlugin, { attachFieldsToBody: true });
      await register();
      app.post('/orders', { config }, async (request) => ({ size: (await request.body.file.toBuffer()).length }));
    });
    expect((await send(multipart('a', [['file', BYTES, 'a']]))).json).toEqual({ size: BYTES.length });
    expect((await send(multipart('b', [['file', BYTES, 'a']]))).replayed).toBe(true);
    expect((await send(multipart('a', [['file', 'other', 'a']]))).code).toBe('mismatch');
  });

  test('app-wide onSend hooks shape a replay once, and set their headers afresh', async () => {
    const { send } = await serve(async (app, register) => {
      app.addHook('onSend', async (_request, reply, payload) => {
        reply.header('x-trace', randomUUID());
        return `{"data":${payload}}`;
      });
      await register();
      app.post('/orders', { config }, async () => ({ id: 1 }));
    });
    const [first, second] = [await send(), await send()];
    expect([first.json, second.json, second.replayed]).toEqual([{ data: { id: 1 } }, { data: { id: 1 } }, true]);
    expect(second.headers['x-trace']).not.toBe(first.headers['x-trace']);
  });

  test('a handler that is not async may send later', async () => {
    const { send } = await withRoute(
      {},
      (_request, reply) => void setTimeout(() => reply.code(201).send({ id: 1 }), 5),
    );
    expect((await send()).json).toEqual({ id: 1 });
    expect(await send()).toMatchObject({ status: 201, replayed: true });
  });

  test('`return reply.send()` of a 500 frees the key before the client hears', async () => {
    let runs = 0;
    const { send } = await withRoute({}, async (_request, reply) =>
      reply.code(++runs === 1 ? 500 : 201).send({ runs }),
    );
    await send();
    expect((await send()).json).toEqual({ runs: 2 });
  });

  test('a throw after send changes nothing', async () => {
    const { send } = await withRoute({}, async (_request, reply) => {
      reply.code(201).send({ id: 1 });
      throw new Error('too late');
    });
    expect(await send()).toMatchObject({ status: 201, json: { id: 1 } });
    expect(await send()).toMatchObject({ status: 201, replayed: true });
  });

  test('work whose answer cannot be serialised does not run again', async () => {
    const { send } = await withRoute({}, async () => ({ id: 1n }));
    expect((await send()).status).toBe(500);
    expect(await send()).toMatchObject({ status: 410, json: { firstStatus: 200 } });
  });

  test('work whose answer an earlier hook fails on does not run again', async () => {
    const { send } = await serve(async (app, register) => {
      app.addHook('onSend', async (_request, reply) =>
        reply.statusCode === 201 ? Promise.reject(new Error('boom')) : undefined,
      );
      await register();
      app.post('/orders', { config }, (_request, reply) => void reply.code(201).send('made'));
    });
    expect((await send()).status).toBe(500);
    expect(await send()).toMatchObject({ status: 410, json: { firstStatus: 201 } });
  });

  test('a later onSend hook that throws leaves the stored answer', async () => {
    let calls = 0;
    const onSend = async (_request, _reply, payload) => (++calls === 1 ? Promise.reject(new Error('boom')) : payload);
    const { send } = await withRoute({ onSend }, async () => ({ id: 1 }));
    expect((await send()).status).toBe(500);
    expect(await send()).toMatchObject({ status: 200, replayed: true, json: { id: 1 } });
  });

  test.each([
    ['returns', (opened) => (_request, reply) => opened.then(() => reply.code(201) && { late: true })],
    ['sends', (opened) => (_request, reply) => void opened.then(() => reply.code(201).send({ late: true }))],
  ])('handlerTimeout keeps the key for the answer that the handler %s late', async (_, handlerFor) => {
    const { open, opened } = gate();
    const route = { handlerTimeout: 300 };
    const bodiless = { body: '', headers: { 'content-type': null } };
    const { send, retry } = await withRoute(route, handlerFor(opened));
    expect((await send(bodiless)).status).toBe(503);
    expect((await send(bodiless)).code).toBe('in-progress');
    open();
    expect(await retry(bodiless)).toMatchObject({ status: 201, replayed: true, json: { late: true } });
  });

  test('HTTP/2 works, with uploads too', async () => {
    const app = fastify({ http2: true });
    await app.register(multipartPlugin);
    const idempotency = createIdempotency({ store: store(), namespace: randomUUID() });
    await app.register(idempotencyPlugin, { idempotency, scope: 'shared' });
    app.post('/orders', { config }, async (request) => (await request.file()).toBuffer());
    const session = connect(await app.listen({ host: '127.0.0.1', port: 0 }));
    onTestFinished(() => session.close(() => app.close()));
    const send = async ({ headers, body }) => {
      const stream = session.request({ ':method': 'POST', ':path': '/orders', 'idempotency-key': 'K', ...headers });
      const [head] = await once(stream.end(body), 'response');
      return [head[':status'], head['idempotent-replayed'], (await buffer(stream)).equals(BYTES)];
    };
    expect(await send(multipart('a', [['file', BYTES, 'a']]))).toEqual([200, undefined, true]);
    expect(await send(multipart('b', [['file', BYTES, 'a']]))).toEqual([200, 'true', true]);
    expect(await send(multipart('a', [['file', 'other', 'a']]))).toEqual([422, undefined, false]);
  });

  test('inject() works, with uploads too', async () => {
    const { app } = await serve(async (app, register) => {
      await app.register(multipartPlugin);
      await register();
      app.post('/orders', { config }, async (request) => ({ size: (await (await request.file()).toBuffer()).length }));
    });
    const inject = ({ headers, body }) =>
      app.inject({ method: 'POST', url: '/orders', headers: { ...headers, 'idempotency-key': 'K' }, body });
    expect((await inject(multipart('a', [['file', BYTES, 'a']]))).json()).toEqual({ size: BYTES.length });
    expect((await inject(multipart('b', [['file', BYTES, 'a']]))).headers['idempotent-replayed']).toBe('true');
  });
});
