import { createServer } from 'node:http';
import type { Idempotency } from '@node-idempotency/core';
import { idempotent } from '@onceward/adapter-express';
import express, { type RequestHandler, type Response } from 'express';
import { idempotency as expressIdempotency, getSharedIdempotencyService } from 'express-idempotency';
import type { Plan } from '../cell.js';
import { openNodeIdempotency } from '../sides/node-idempotency.js';
import { openOnceward } from '../sides/onceward.js';
import { type App, type Head, type MakeApp, scope } from './app.js';

/** Keeps the text that the route sends, before the client has it. */
function glue(peer: Idempotency): RequestHandler {
  return async (req, res, next) => {
    const request = { method: req.method, path: req.originalUrl, headers: req.headers, body: req.body };
    const stored = await peer.onRequest(request);
    if (stored) {
      const { status, type } = stored.additional as Head;
      return void res.status(status).setHeader('content-type', type).send(stored.body);
    }
    const { send } = res;
    res.send = (body: string): Response => {
      const additional = { status: res.statusCode, type: res.getHeader('content-type') };
      peer.onResponse(request, { body, additional }).then(() => send.call(res, body), next);
      return res;
    };
    next();
  };
}

async function protect(plan: Plan, route: RequestHandler): Promise<{ chain: RequestHandler[] } & Pick<App, 'empty'>> {
  if (plan.side === 'onceward') {
    const { idempotency, empty } = await openOnceward(plan);
    return { chain: [idempotent(idempotency, { scope }), route], empty };
  }
  if (plan.side === 'node-idempotency') {
    const { peer, empty } = await openNodeIdempotency(plan);
    return { chain: [glue(peer), route], empty };
  }
  if (plan.side === 'bare route') return { chain: [route] };
  let middleware = expressIdempotency();
  return {
    chain: [
      (req, res, next) => middleware(req, res, next),
      // It calls the route on a replay too, and leaves this test to it.
      (req, res, next) => getSharedIdempotencyService().isHit(req) || route(req, res, next),
    ],
    empty(): void {
      middleware = expressIdempotency();
    },
  };
}

export const makeApp: MakeApp = async (plan, handle) => {
  const { chain, empty } = await protect(plan, (req, res) => {
    res.status(201).json(handle(req.headers['x-sample'], req.body));
  });
  return { server: createServer(express().post('/orders', express.json({ limit: '1mb' }), chain)), empty };
};
