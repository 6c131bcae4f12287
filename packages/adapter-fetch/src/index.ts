import type { Idempotency } from '@onceward/core';
import { Guard, type HttpOptions, setupError, type TokenRouteOptions, tokenRoute } from '@onceward/core/http';
import { exchangeOf, runHandler, toResponse } from './responses.js';
import { FetchView } from './view.js';

export { attemptOf } from './responses.js';

export type IdempotentOptions<Req extends Request = Request> = HttpOptions<Req>;

/** A function that reads the body gets a copy of the request, so that the handler can read it too. */
function onCopy<Option, Req extends Request>(option: Option): Option {
  if (typeof option !== 'function') return option;
  return ((request: Req) => option(request.bodyUsed ? request : request.clone())) as Option;
}

/**
 * Makes a `Request => Response` handler run once for each key, and repeats its answer for every retry.
 * `scope` runs before any replay, so authenticate there or around this.
 *
 * @example
 * export const POST = withIdempotency(idempotency, { scope: userIdOf }, createOrder);
 */
export function withIdempotency<Req extends Request, Rest extends unknown[]>(
  idempotency: Pick<Idempotency, 'tokens'>,
  options: IdempotentOptions<Req>,
  handler: (request: Req, ...rest: Rest) => Response | Promise<Response>,
): (request: Req, ...rest: Rest) => Promise<Response> {
  const guard = new Guard('withIdempotency', idempotency, {
    ...options,
    key: onCopy(options?.key),
    fingerprint: onCopy(options?.fingerprint),
  });
  if (typeof handler !== 'function') throw setupError('withIdempotency: the third argument must be the handler.');
  return async (request, ...rest) => {
    const admission = await guard.admit(request, new FetchView(request), undefined, exchangeOf(request));
    if (admission.kind === 'pass') return handler(request, ...rest);
    if (admission.kind === 'answer') return toResponse(admission.answer);
    return runHandler(request, admission, () => handler(request, ...rest));
  };
}

/**
 * A handler that answers `{ token }`, for `key: 'token'`.
 *
 * @example
 * export const POST = issueToken(idempotency, { scope: userIdOf });
 */
export function issueToken<Req extends Request>(
  idempotency: Pick<Idempotency, 'tokens'>,
  options: TokenRouteOptions<Req>,
): (request: Req) => Promise<Response> {
  const issue = tokenRoute(idempotency, options);
  return async (request) => toResponse(await issue(request));
}
