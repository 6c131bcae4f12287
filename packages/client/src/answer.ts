/**
 * What an answer proves about the write.
 * - `known`: the status tells what happened, be it a success or a refusal.
 * - `answer-lost`: the work has run, and its answer is gone. Look the result up; a new key or token runs it again.
 * - `unknown`: the work may have run. Send it again only with the same key and token.
 */
export type Outcome = 'known' | 'answer-lost' | 'unknown';

export interface Identity {
  /** The key that every try carried. Reads carry none. */
  readonly key: string | undefined;
  /** The one-time token that every try carried, if any. */
  readonly token: string | undefined;
}

/** A `Response` whose body has arrived whole. */
export interface Answer extends Response, Identity {
  /** The server repeated an earlier answer and did not run the work. */
  readonly replayed: boolean;
  /** The `code` of an `application/problem+json` body, such as `mismatch`. */
  readonly code: string | undefined;
  readonly outcome: Outcome;
  readonly tries: number;
}

export type Received = Response & Pick<Answer, 'replayed' | 'code'>;

/** Reads the body to its end, so that one cut off midway fails the try and not the caller's `json()`. */
export async function receive(response: Response): Promise<Received> {
  const replayed = response.headers.get('Idempotent-Replayed') === 'true';
  if (response.body === null) return Object.assign(response, { replayed, code: undefined });
  const bytes = await response.arrayBuffer();
  const { status, headers, statusText, url, redirected } = response;
  const whole = new Response(bytes.byteLength > 0 ? bytes : null, { status, headers });
  Object.defineProperties(whole, Object.getOwnPropertyDescriptors({ statusText, url, redirected }));
  return Object.assign(whole, { replayed, code: problemCode(headers, bytes) });
}

function problemCode(headers: Headers, bytes: ArrayBuffer): string | undefined {
  if (!/^application\/problem\+json\s*(;|$)/i.test(headers.get('Content-Type') ?? '')) return undefined;
  try {
    const { code } = JSON.parse(new TextDecoder().decode(bytes));
    return typeof code === 'string' ? code : undefined;
  } catch {
    return undefined;
  }
}

/** `inDoubt`: an earlier try may have run the work. A later 401 or 429 says nothing about that try. */
export function outcomeOf({ status, replayed, code }: Received, inDoubt: boolean): Outcome {
  if (replayed || status < 400) return 'known';
  if (code === 'token-used' || code === 'result-not-kept') return 'answer-lost';
  if (inDoubt || code === 'in-progress' || code === 'outcome-unknown') return 'unknown';
  return status >= 500 && code !== 'store-unavailable' ? 'unknown' : 'known';
}
