export interface Retry {
  /** How many tries have failed so far. */
  tries: number;
  waitMs: number;
  /** The status that calls for the retry, or undefined when no whole answer came. */
  status: number | undefined;
  /** The network error or time-out, when no whole answer came. */
  error: unknown;
}

export interface RetryOptions {
  /** Tries after the first. Default 10. */
  retries?: number;
  /** The limit on one try, up to the last byte of its answer. Default 30 s. */
  tryTimeoutMs?: number;
  /** The limit on the whole call, waits included. Default 2 minutes. */
  totalTimeoutMs?: number;
  /** The ceiling of the first wait; it doubles with each retry. Default 250. */
  backoffMs?: number;
  /** Where the doubling stops. Default 10 s. */
  maxBackoffMs?: number;
  /** Called before each wait. */
  onRetry?: (retry: Retry) => void;
}

export interface ClientOptions extends RetryOptions {
  /** Put before every URL that is not absolute, its path included. */
  baseUrl?: string | URL;
  /** Sent with every request, unless the request sets the same header. */
  headers?: RequestInit['headers'];
  /** Makes each try. Wrap the global one to add a fresh access token, or to log. */
  fetch?: (request: Request, init: RequestInit) => Promise<Response>;
}

export interface SendOptions extends RequestInit, RetryOptions {
  /** A value to send as JSON, in place of `body`. */
  json?: unknown;
  /** The idempotency key. Default: a new one for this call. */
  key?: string;
  /** A one-time token to spend. */
  token?: string;
  /** Where to fetch a one-time token, once, for this call to spend. */
  tokenUrl?: string | URL;
}

export type RetryPolicy = Required<RetryOptions>;

// The waits add up to more than the server's default lease, so a call outlasts the crash of the key's owner.
export const DEFAULT_POLICY: RetryPolicy = {
  retries: 10,
  tryTimeoutMs: 30_000,
  totalTimeoutMs: 120_000,
  backoffMs: 250,
  maxBackoffMs: 10_000,
  onRetry: (): void => {},
};

// A longer timer fires at once.
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export function resolvePolicy(defaults: RetryPolicy, options: RetryOptions): RetryPolicy {
  const whole = (name: Exclude<keyof RetryPolicy, 'onRetry'>, least: number): number =>
    wholeNumber(name, options[name] ?? defaults[name], least);
  return {
    retries: whole('retries', 0),
    tryTimeoutMs: whole('tryTimeoutMs', 1),
    totalTimeoutMs: whole('totalTimeoutMs', 1),
    backoffMs: whole('backoffMs', 1),
    maxBackoffMs: whole('maxBackoffMs', 1),
    onRetry: options.onRetry ?? defaults.onRetry,
  };
}

export function wholeNumber(name: string, value: number, least: number): number {
  if (Number.isInteger(value) && value >= least && value <= LONGEST_TIMER_MS) return value;
  const given = typeof value === 'number' ? value : `a ${typeof value}`;
  throw new TypeError(`Option "${name}" must be a whole number from ${least} to ${LONGEST_TIMER_MS}, not ${given}.`);
}

export function checkOptions(options: object, known: string[]): void {
  for (const [name, value] of Object.entries(options)) {
    if (!known.includes(name)) throw new TypeError(`Unknown option "${name}". The options are: ${known.join(', ')}.`);
    if (/^(on[A-Z]|fetch$)/.test(name) && value !== undefined && typeof value !== 'function') {
      throw new TypeError(`Option "${name}" must be a function.`);
    }
  }
}
