import type { Idempotency, IdempotencyParams } from '@node-idempotency/core';
import { idempotencyPlugin } from '@onceward/adapter-fastify';
import Fastify, { type FastifyRequest, type RouteShorthandOptions } from 'fastify';
import { openNodeIdempotency } from '../sides/node-idempotency.js';
import { openOnceward } from '../sides/onceward.js';
import type { Payload } from '../sides/side.js';
import { type App, type Head, type MakeApp, scope } from './app.js';

type Claiming = FastifyRequest & { claim?: IdempotencyParams | null };

/** Keeps the text that the route sends, before the client has it. */
function glue(peer: Idempotency): RouteShorthandOptions {
  return {
    preHandler(request: Claiming, reply, done) {
      const claim = {
        method: request.method,
        path: request.url,
        headers: request.headers,
        body: request.body as Payload,
      };
      peer.onRequest(claim).then((stored) => {
        if (stored) {
          const { status, type } = stored.additional as Head;
          return void reply.code(status).type(type).send(stored.body);
        }
        request.claim = claim;
        done();
      }, done);
    },
    onSend({ claim }: Claiming, reply, body, done) {
      if (!claim) return done();
      const additional = { status: reply.statusCode, type: reply.getHeader('content-type') };
      peer.onResponse(claim, { body, additional }).then(() => done(), done);
    },
  };
}

export const makeApp: MakeApp = async (plan, handle) => {
  const app = Fastify();
  let options: RouteShorthandOptions = {};
  let empty: App['empty'];
  if (plan.side === 'onceward') {
    const opened = await openOnceward(plan);
    await app.register(idempotencyPlugin, { idempotency: opened.idempotency, scope });
    [options, empty] = [{ config: { idempotent: true } }, opened.empty];
  } else if (plan.side === 'node-idempotency') {
    const opened = await openNodeIdempotency(plan);
    app.decorateRequest('claim', null);
    [options, empty] = [glue(opened.peer), opened.empty];
  }
  app.post('/orders', options, (request, reply) => {
    reply.code(201).send(handle(request.headers['x-sample'], request.body));
  });
  await app.ready();
  return { server: app.server, empty };
};
