import { type Answer, type Identity, outcomeOf, type Received, receive } from './answer.js';
import { NoAnswerError } from './errors.js';
import type { RetryPolicy } from './options.js';
import { sleep, withTimeout } from './time.js';

export interface Call extends Identity {
  send: (signal: AbortSignal) => Promise<Response>;
  policy: RetryPolicy;
  /** On the clock of `performance.now()`. */
  deadline: number;
  signal: AbortSignal | undefined;
}

type Result = { received: Received; error?: undefined } | { received?: undefined; error: unknown };

const PASSING_STATUSES = new Set([429, 502, 503, 504]);

/** Sends until an answer is final, or the tries or the time run out. */
export async function retry(call: Call): Promise<Answer> {
  const { policy, key, token } = call;
  let inDoubt = false;
  for (let tries = 1; ; tries++) {
    const { received, error } = await tryOnce(call);
    const answer: Answer | undefined =
      received && Object.assign(received, { key, token, tries, outcome: outcomeOf(received, inDoubt) });
    if (answer && !isPassing(answer)) return answer;

    const waitMs = retryAfterMs(answer?.headers) + backoffMs(policy, tries);
    if (tries > policy.retries || performance.now() + waitMs >= call.deadline) {
      if (answer) return answer;
      throw new NoAnswerError(call, tries, error);
    }
    inDoubt = answer?.outcome !== 'known';
    policy.onRetry({ tries, waitMs, status: answer?.status, error });
    await sleep(waitMs, call.signal);
  }
}

async function tryOnce({ send, policy, deadline, signal }: Call): Promise<Result> {
  const timeoutMs = Math.max(0, Math.min(policy.tryTimeoutMs, deadline - performance.now()));
  try {
    const exchange = async (limit: AbortSignal): Promise<Received> => receive(await send(limit));
    return { received: await withTimeout(timeoutMs, signal, exchange) };
  } catch (error) {
    signal?.throwIfAborted();
    // fetch reports every network error as a TypeError, and a time-out as a DOMException.
    if (error instanceof TypeError || error instanceof DOMException) return { error };
    throw error;
  }
}

function isPassing({ status, code, replayed }: Answer): boolean {
  // A replay would be the same next time, whatever its status.
  return !replayed && (PASSING_STATUSES.has(status) || (status === 409 && code === 'in-progress'));
}

/** Between half and all of the ceiling. It comes on top of `Retry-After`, so that a crowd doesn't return as one. */
function backoffMs(policy: RetryPolicy, tries: number): number {
  const ceiling = Math.min(policy.maxBackoffMs, policy.backoffMs * 2 ** (tries - 1));
  return Math.ceil((ceiling * (1 + Math.random())) / 2);
}

function retryAfterMs(headers: Headers | undefined): number {
  const value = headers?.get('Retry-After');
  if (!value) return 0;
  // A date is measured against the server's own clock, since the user's may be hours off.
  const now = Date.parse(headers?.get('Date') ?? '') || Date.now();
  const seconds = Number(value);
  return Math.max(0, (Number.isNaN(seconds) ? Date.parse(value) - now : seconds * 1000) || 0);
}
