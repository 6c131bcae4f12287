const CODES = {
  'key-missing': [400, 'Send a unique idempotency key with this request, and the same key with each retry of it.'],
  'key-invalid': [400, 'Send one idempotency key of 1 to 255 printable ASCII characters.'],
  'token-missing': [400, 'Get a one-time token first, and send it with this request.'],
  'in-progress': [409, 'The first request with this key is still running. Retry shortly with the same key.'],
  'token-invalid': [409, 'The token is unknown, has expired or was issued to someone else. Get a new one.'],
  'token-used': [409, 'The token has been spent, so this request was already made. A new request needs a new token.'],
  'outcome-unknown': [409, 'The first request with this key was cut short. Find out whether it took effect.'],
  'result-not-kept': [410, 'This request was already carried out, but its result was not kept. Do not repeat it.'],
  'request-too-large': [413, 'The request is too large to be compared with its retries. Send a smaller one.'],
  mismatch: [422, 'This key was first used with a different request. Repeat that request, or use a new key.'],
  'store-unavailable': [503, 'The request could not be recorded and did not run. Retry shortly with the same key.'],
  'record-unreadable': [500, 'The stored record cannot be read.'],
  'invalid-setup': [500, 'Onceward is set up wrongly.'],
} as const;

export type ErrorCode = keyof typeof CODES;

const BRAND = Symbol.for('onceward.error');

export interface ErrorDetails {
  readonly cause?: unknown;
  readonly firstStatus?: number | undefined;
}

/** Every refusal and fault that Onceward raises. `code` is stable; `status` is the HTTP status that fits it. */
export class IdempotencyError extends Error {
  override readonly name = 'IdempotencyError';
  readonly code: ErrorCode;
  readonly status: number;
  /** With `result-not-kept` over HTTP: the status of the first answer. */
  declare readonly firstStatus?: number;

  constructor(code: ErrorCode, message: string = adviceFor(code), { cause, firstStatus }: ErrorDetails = {}) {
    super(message, cause === undefined ? undefined : { cause });
    this.code = code;
    this.status = statusFor(code);
    if (firstStatus !== undefined) this.firstStatus = firstStatus;
  }

  get [BRAND](): true {
    return true;
  }

  /** `instanceof` holds across copies of this package, as in a bundle beside an installed one. */
  static override [Symbol.hasInstance](value: unknown): value is IdempotencyError {
    return typeof value === 'object' && value !== null && BRAND in value;
  }
}

export function statusFor(code: ErrorCode): number {
  return CODES[code][0];
}

export function adviceFor(code: ErrorCode): string {
  return CODES[code][1];
}

/** A fault in the app's own code or configuration, which no retry will mend. */
export function setupError(message: string): IdempotencyError {
  return new IdempotencyError('invalid-setup', message);
}

export function unreadable(reason: string, cause?: unknown): IdempotencyError {
  return new IdempotencyError('record-unreadable', `The stored record cannot be read: ${reason}.`, { cause });
}

/** Names a store's failure, unless the store has named it itself. */
export function storeFailure(cause: unknown): IdempotencyError {
  if (cause instanceof IdempotencyError) return cause;
  const reason = cause instanceof Error ? cause.message || String(cause) : String(cause);
  return new IdempotencyError('store-unavailable', `The idempotency store is unavailable: ${reason}`, { cause });
}

export function hasCode(error: unknown, code: ErrorCode): boolean {
  return error instanceof IdempotencyError && error.code === code;
}
