import { createServer } from 'node:http';
import { getRequestListener } from '@hono/node-server';
import type { Idempotency } from '@node-idempotency/core';
import { withIdempotency } from '@onceward/adapter-fetch';
import { openNodeIdempotency } from '../sides/node-idempotency.js';
import { openOnceward } from '../sides/onceward.js';
import type { Payload } from '../sides/side.js';
import { type App, type Head, type MakeApp, scope } from './app.js';

type Handler = (request: Request) => Promise<Response>;

function respond(body: unknown, { status, type }: Head): Response {
  return new Response(body as string, { status, headers: { 'content-type': type } });
}

/** Keeps the text that the handler answers, before the client has it. The handler still reads its own request. */
function glue(peer: Idempotency, handler: Handler): Handler {
  return async (request) => {
    const headers = { 'idempotency-key': request.headers.get('idempotency-key') };
    const claim = {
      method: request.method,
      path: request.url,
      headers,
      body: (await request.clone().json()) as Payload,
    };
    const stored = await peer.onRequest(claim);
    if (stored) return respond(stored.body, stored.additional as Head);
    const response = await handler(request);
    const additional = { status: response.status, type: String(response.headers.get('content-type')) };
    const body = await response.text();
    await peer.onResponse(claim, { body, additional });
    return respond(body, additional);
  };
}

export const makeApp: MakeApp = async (plan, handle) => {
  const route: Handler = async (request) =>
    Response.json(handle(request.headers.get('x-sample'), await request.json()), { status: 201 });
  const serve = (handler: Handler, empty?: App['empty']): App => ({
    server: createServer(getRequestListener((request) => handler(request))),
    empty,
  });
  if (plan.side === 'onceward') {
    const { idempotency, empty } = await openOnceward(plan);
    return serve(withIdempotency(idempotency, { scope }, route), empty);
  }
  if (plan.side === 'bare route') return serve(route);
  const { peer, empty } = await openNodeIdempotency(plan);
  return serve(glue(peer, route), empty);
};
