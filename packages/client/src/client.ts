import type { Answer } from './answer.js';
import { NoAnswerError, TokenError } from './errors.js';
import { keyIn, settleKey, TOKEN_HEADER } from './key.js';
import { type ClientOptions, checkOptions, DEFAULT_POLICY, resolvePolicy, type SendOptions } from './options.js';
import { buildHead, freezeBody, type Input } from './request.js';
import { retry } from './retry.js';

export interface Client {
  /** Like `fetch`, for one logical request: every try has the same key and the same bytes. */
  fetch(input: Input, options?: SendOptions): Promise<Answer>;
  post(input: Input, options?: Omit<SendOptions, 'method'>): Promise<Answer>;
  /** Fetches a one-time token from a route that answers a POST with `{ token }`. */
  token(url: string | URL, options?: Omit<SendOptions, 'token' | 'tokenUrl'>): Promise<string>;
}

const READS = new Set(['GET', 'HEAD', 'OPTIONS']);

/**
 * @example
 * const client = createClient({ baseUrl: 'https://shop.example' });
 * const answer = await client.post('/orders', { json: { item: 'tea' } });
 * console.log(answer.status, answer.replayed, await answer.json());
 */
export function createClient(settings: ClientOptions = {}): Client {
  checkOptions(settings, ['baseUrl', 'headers', 'fetch', ...Object.keys(DEFAULT_POLICY)]);
  const defaults = resolvePolicy(DEFAULT_POLICY, settings);
  const shared = new Headers(settings.headers);
  if (keyIn(shared) !== undefined || shared.has(TOKEN_HEADER)) {
    throw new TypeError('Option "headers" would give every request one key or token. Pass it to a single call.');
  }

  async function request(input: Input, options: SendOptions = {}): Promise<Answer> {
    const policy = resolvePolicy(defaults, options);
    const deadline = performance.now() + policy.totalTimeoutMs;
    const signal = signalOf(input, options);
    const head = buildHead(input, options, settings);
    const key = READS.has(head.method) ? undefined : settleKey(head.headers, options.key);
    let token = givenToken(head.headers, options);
    const body = await freezeBody(head, input, options, policy.totalTimeoutMs, signal);

    if (token === undefined && options.tokenUrl !== undefined) {
      const totalTimeoutMs = Math.max(1, Math.floor(deadline - performance.now()));
      const { credentials } = head;
      const headers = credentialsOf(head.headers);
      token = await fetchToken(options.tokenUrl, { ...policy, totalTimeoutMs, signal, credentials, headers });
    }
    if (token !== undefined) head.headers.set(TOKEN_HEADER, token);

    const { referrer, referrerPolicy } = head;
    const send = (limit: AbortSignal): Promise<Response> => {
      // Node's Request follows a signal only until it is garbage collected. So fetch gets the signal directly,
      // and looking at the caller's here keeps the caller's Request alive.
      signalOf(input, options)?.throwIfAborted();
      const init = { referrer, referrerPolicy, signal: limit };
      return (settings.fetch ?? fetch)(new Request(head, { ...init, body }), init);
    };
    return retry({ send, key, token, policy, deadline, signal });
  }

  function post(input: Input, options?: SendOptions): Promise<Answer> {
    return request(input, { ...options, method: 'POST' });
  }

  async function fetchToken(url: string | URL, options?: SendOptions): Promise<string> {
    const answer = await request(url, { method: 'POST', ...options }).catch((error: unknown): never => {
      throw error instanceof NoAnswerError ? new TokenError(undefined, error.cause) : error;
    });
    const token: unknown = (await answer.json().catch((): undefined => undefined))?.token;
    if (answer.ok && isToken(token)) return token;
    throw new TokenError(answer.status);
  }

  return { fetch: request, post, token: fetchToken };
}

function signalOf(input: Input, { signal }: SendOptions): AbortSignal | undefined {
  return signal ?? (input instanceof Request ? input.signal : undefined);
}

function isToken(value: unknown): value is string {
  return typeof value === 'string' && /^[!-~]+$/.test(value);
}

function givenToken(headers: Headers, { token }: SendOptions): string | undefined {
  if (token === undefined) return headers.get(TOKEN_HEADER) ?? undefined;
  if (isToken(token)) return token;
  throw new TypeError('Option "token" must be the string that the token route gave.');
}

/** A token is good only for the caller it was issued to, so its request signs in as the write does. */
function credentialsOf(headers: Headers): [string, string][] {
  return [...headers].filter(([name]: [string, string]): boolean => !/^content-|^(x-)?idempotency-/.test(name));
}
