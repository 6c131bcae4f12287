import type { Attempt, Idempotency } from '@onceward/core';
import {
  type Body,
  Guard,
  type HttpOptions,
  inNameOrder,
  type TokenRouteOptions,
  tokenRoute,
} from '@onceward/core/http';
import type { Context, Handler, MiddlewareHandler } from 'hono';
import { isTimeoutBehind, outlastsTimeout } from './hono-timeout.js';
import { exchangeOf, runHandler, toResponse } from './responses.js';
import { FetchView } from './view.js';

declare module 'hono' {
  interface ContextVariableMap {
    /** Set once `idempotent()` has let this request run. A request that it passed through unprotected has none. */
    idempotency: Attempt;
  }
}

export type IdempotentOptions = HttpOptions<Context>;

/** The headers that middleware has set so far. Reading `c.res` instead would change how Hono merges later ones. */
function headersAhead(c: Context): Headers {
  return new Headers(c.newResponse(null).headers);
}

/** Hono keeps a body that middleware has read. A form that it kept only as fields would get a new boundary each time. */
async function keptBody({ req }: Context): Promise<Body> {
  if (!req.bodyCache.formData || req.bodyCache.arrayBuffer) return { parsed: new Uint8Array(await req.arrayBuffer()) };
  const fields = inNameOrder([...(await req.formData())], ([name]) => name);
  const files = fields.map(async ([name, value]) =>
    typeof value === 'string' ? [name, value] : [name, value.name, value.type, await value.arrayBuffer()],
  );
  const texts = fields.filter(([, value]) => typeof value === 'string');
  return { parsed: Object.fromEntries(texts), files: await Promise.all(files) };
}

/**
 * Makes the handlers after it run once for each key, and repeats their answer for every retry.
 * Put it after authentication. The attempt is at `c.get('idempotency')`.
 *
 * @example
 * app.post('/orders', auth, idempotent(idempotency, { scope: (c) => c.get('user').id }), createOrder);
 */
export function idempotent(idempotency: Pick<Idempotency, 'tokens'>, options: IdempotentOptions): MiddlewareHandler {
  const guard = new Guard('idempotent', idempotency, options);
  return async (c, next) => {
    const request = c.req.raw;
    const admission = await guard.admit(c, new FetchView(request, () => keptBody(c)), undefined, exchangeOf(request));
    if (admission.kind === 'pass') return next();
    const ahead = headersAhead(c);
    if (admission.kind === 'answer') return toResponse(admission.answer, ahead);

    c.set('idempotency', admission.attempt);
    let isLate = false;
    const handler = async (): Promise<Response> => {
      const position = c.req.routeIndex;
      isLate = await outlastsTimeout(c, next);
      if (isLate) {
        await admission.answerDropped();
        return new Response();
      }
      if (!c.finalized) throw new TypeError('The handler must return a Response.');
      if (isTimeoutBehind(c, position)) admission.timedOut();
      else if (c.error) admission.handlerThrew(c.error);
      return c.res;
    };
    const response = await runHandler(request, admission, handler, ahead);
    if (isLate) return;
    // Assigning over a response would merge its headers into the new one.
    c.res = undefined;
    c.res = response;
  };
}

/**
 * A handler that answers `{ token }`, for `key: 'token'`.
 *
 * @example
 * app.post('/token', auth, issueToken(idempotency, { scope: (c) => c.get('user').id }));
 */
export function issueToken(idempotency: Pick<Idempotency, 'tokens'>, options: TokenRouteOptions<Context>): Handler {
  const issue = tokenRoute(idempotency, options);
  return async (c) => toResponse(await issue(c), headersAhead(c));
}
