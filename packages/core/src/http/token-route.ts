import { engineOf } from '../engine/engine.js';
import type { Answer } from '../format/answers.js';
import type { Idempotency } from '../idempotency.js';
import { optionChecker } from '../rules.js';
import { type TokenRouteOptions, tokenRouteRules } from './options.js';
import { problemFrom, refusalFor } from './refusals.js';

/** The route that answers `{ token }`. Like a guard, it throws only the app's own faults. */
export function tokenRoute<Request>(
  idempotency: Pick<Idempotency, 'tokens'>,
  options: TokenRouteOptions<Request>,
): (request: Request) => Promise<Answer> {
  engineOf('issueToken', idempotency);
  optionChecker<TokenRouteOptions<Request>>('issueToken', tokenRouteRules)(options);
  const { scope, ttlMs, formatRefusal } = options;
  return async (request) => {
    try {
      const caller = scope === 'shared' ? scope : await scope(request);
      const token = await idempotency.tokens.issue({ scope: caller, ttlMs });
      const headers = { 'content-type': 'application/json; charset=utf-8', 'cache-control': 'no-store' };
      return { status: 200, headers, body: JSON.stringify({ token }) };
    } catch (error) {
      return refusalFor(problemFrom(error), request, formatRefusal);
    }
  };
}
