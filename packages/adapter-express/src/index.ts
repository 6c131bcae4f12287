import type { Attempt, Idempotency } from '@onceward/core';
import {
  type Admission,
  baselineOf,
  chain,
  Guard,
  type HttpOptions,
  hideToken,
  Recorder,
  rescue,
  sendAnswer,
  type TokenRouteOptions,
  tokenRoute,
} from '@onceward/core/http';
import type { NextFunction, Request, Response } from 'express';
import { recorderOf, watchHandlers } from './handlers.js';
import { makeRoom } from './layout.js';
import { ExpressView } from './view.js';

declare global {
  namespace Express {
    interface Request {
      /** Set once `idempotent()` has let this request run. A request that it passed through unprotected has none. */
      idempotency: Attempt;
    }
  }
}

export type IdempotentOptions<Req = Request> = HttpOptions<Req>;

/** Generic in the route's parameters, so that the handlers after it keep their inferred types. */
type Middleware = <Params>(request: Request<Params>, response: Response, next: NextFunction) => void;

/**
 * Makes a route's handler run once for each key, and repeats its answer for every retry. Put it after authentication.
 *
 * @example
 * app.post('/orders', auth, idempotent(idempotency, { scope: (req) => req.user.id }), createOrder);
 */
export function idempotent<Req = Request>(
  idempotency: Pick<Idempotency, 'tokens'>,
  options: IdempotentOptions<Req>,
): Middleware {
  const guard = new Guard('idempotent', idempotency, options);
  return function idempotent(given, response, next) {
    const request = given as Request & { timedout?: boolean };
    if (!guard.covers(request.method)) return next();
    makeRoom(request, 'rawTrailers');
    makeRoom(response, 'sendDate');
    const view = new ExpressView(request, response);
    const proceed = (admission: Admission): unknown => {
      // A timeout may have answered while the store was being asked. The handler must not start after that.
      if (response.headersSent && admission.kind !== 'pass') {
        return (
          admission.kind === 'run' && admission.fail(new Error('The request was answered before its handler began.'))
        );
      }
      if (admission.kind === 'answer') return sendAnswer(response, admission.answer);
      if (admission.kind === 'run') {
        request.idempotency = admission.attempt;
        const baseline = baselineOf(response.getHeaders());
        watchHandlers(request, new Recorder(response, admission, baseline, () => request.timedout === true));
      }
      hideToken(request.body);
      view.handOver();
      return next();
    };
    rescue(() => chain(guard.admit(request as Req, view, undefined, recorderOf(request)?.exchange), proceed), next);
  };
}

/**
 * A route that answers `{ token }`, for `key: 'token'`.
 *
 * @example
 * app.post('/token', auth, issueToken(idempotency, { scope: (req) => req.user.id }));
 */
export function issueToken<Req = Request>(
  idempotency: Pick<Idempotency, 'tokens'>,
  options: TokenRouteOptions<Req>,
): Middleware {
  const issue = tokenRoute(idempotency, options);
  return (request, response, next) => {
    issue(request as Req)
      .then((answer) => sendAnswer(response, answer))
      .catch(next);
  };
}
