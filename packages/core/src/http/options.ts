import type { IdempotencyError } from '../errors.js';
import { type TermOptions, termRules } from '../options.js';
import { type Rule, type Rules, rule } from '../rules.js';

type Id = string | number | bigint | null | undefined;

/** Who is calling: their id, or `'shared'` where all callers share their keys on purpose. */
export type Scope<Request> = 'shared' | ((request: Request) => Id | PromiseLike<Id>);

/** The body of a refusal, as in RFC 9457. */
export interface Problem {
  readonly title: string;
  readonly status: number;
  readonly code: IdempotencyError['code'];
  readonly detail: string;
  /** With `result-not-kept`: the status of the first answer. */
  readonly firstStatus?: number;
}

/** What is left out keeps its default. A `body` that isn't a string is sent as JSON. */
export interface CustomRefusal {
  readonly status?: number;
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: unknown;
}

export interface HttpOptions<Request> extends TermOptions {
  scope: Scope<Request>;
  /** How a request is named. A function gives a business key. Default: `'header'`. */
  key?: 'header' | 'derived' | 'token' | ((request: Request) => Id | PromiseLike<Id>) | undefined;
  /** The headers that carry the key. Default: `Idempotency-Key` and `X-Idempotency-Key`. */
  headers?: readonly string[] | undefined;
  /** `false` lets a request without a key through, unprotected. Default: true. */
  required?: boolean | undefined;
  /** Other methods pass through. Default: POST, PUT and PATCH. */
  methods?: readonly string[] | undefined;
  /** Gives the part of the body that a retry must repeat. Default: all of it. */
  fingerprint?: ((request: Request) => unknown) | undefined;
  /**
   * Which answers are stored; the others free the key.
   * Default: all but 5xx, 401, 403, 408, 409, 423, 425 and 429; with a token, also all but 400 and 422.
   */
  storeWhen?: ((status: number) => boolean) | undefined;
  /** For a body that the adapter has to read itself. Default: 10 MiB. */
  maxRequestBytes?: number | undefined;
  /** With `key: 'token'`: repeat the first answer for a spent token, in place of `token-used`. Default: false. */
  replay?: boolean | undefined;
  /** Reshapes a refusal. */
  formatRefusal?: ((problem: Problem, request: Request) => CustomRefusal | undefined) | undefined;
}

export interface TokenRouteOptions<Request> extends Pick<HttpOptions<Request>, 'scope' | 'formatRefusal'> {
  /** Default: 10 minutes. */
  ttlMs?: number | undefined;
}

function names(expects: string): Rule {
  const isName = (name: unknown): boolean => typeof name === 'string' && /^[\w!#$%&'*+.^`|~-]+$/.test(name);
  return { expects, accepts: (list) => Array.isArray(list) && list.length > 0 && list.every(isName) };
}

const scope = rule.required(
  rule.either({ ...rule.function, expects: "a function that gives the caller's id" }, rule.oneOf('shared')),
);

export const httpRules: Rules<HttpOptions<never>> = {
  scope,
  key: rule.either(rule.oneOf('header', 'derived', 'token'), rule.function),
  headers: names("a list of header names, such as ['Idempotency-Key']"),
  required: rule.boolean,
  methods: names("a list of methods, such as ['POST', 'DELETE']"),
  fingerprint: rule.function,
  storeWhen: rule.function,
  maxRequestBytes: rule.bytes(256 * 1_048_576),
  replay: rule.boolean,
  formatRefusal: rule.function,
  ...termRules,
};

export const tokenRouteRules: Rules<TokenRouteOptions<never>> = {
  scope,
  ttlMs: rule.lifetime,
  formatRefusal: rule.function,
};

/** Answers that say "not now" or "not you", rather than what became of the request. */
const RETRYABLE = new Set([401, 403, 408, 409, 423, 425, 429]);

/** A form that failed validation comes back, corrected, with the same token. */
export function spendsToken(status: number): boolean {
  return isDefinite(status) && status !== 400 && status !== 422;
}

export function isDefinite(status: number): boolean {
  return status >= 200 && status < 500 && !RETRYABLE.has(status);
}
