import { STATUS_CODES } from 'node:http';
import { adviceFor, type ErrorCode, IdempotencyError, statusFor } from '../errors.js';
import type { Answer } from '../format/answers.js';
import type { HttpOptions, Problem } from './options.js';

export function problemOf(code: ErrorCode, detail: string = adviceFor(code), firstStatus?: number): Problem {
  const status = statusFor(code);
  const problem = { title: STATUS_CODES[status] as string, status, code, detail };
  return firstStatus ? { ...problem, firstStatus } : problem;
}

/** Rethrows what is the app's own fault, so that its error handler sees and logs it. */
export function problemFrom(error: unknown): Problem {
  if (!(error instanceof IdempotencyError) || error.status === 500) throw error;
  // A store's own words may name hosts and users.
  return problemOf(error.code, error.code === 'store-unavailable' ? undefined : error.message, error.firstStatus);
}

export function refusalFor<Request>(
  problem: Problem,
  request: Request,
  format: HttpOptions<Request>['formatRefusal'],
): Answer {
  const { status = problem.status, headers: extra = {}, body = problem } = format?.(problem, request) ?? {};
  const jsonType = body === problem ? 'application/problem+json' : 'application/json; charset=utf-8';
  const headers: Answer['headers'] = {
    'content-type': typeof body === 'string' ? 'text/plain; charset=utf-8' : jsonType,
    'cache-control': 'no-store',
  };
  if (problem.code === 'in-progress' || problem.code === 'store-unavailable') headers['retry-after'] = '1';
  for (const [name, value] of Object.entries(extra)) headers[name.toLowerCase()] = value;
  return { status, headers, body: typeof body === 'string' ? body : JSON.stringify(body) };
}
