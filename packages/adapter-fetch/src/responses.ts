import { Readable } from 'node:stream';
import type { Attempt } from '@onceward/core';
import {
  type Answer,
  applyHeaders,
  declaredLength,
  type Exchange,
  type HeaderSet,
  handlerHeaders,
  relay,
  setupError,
} from '@onceward/core/http';

const EXCHANGE = Symbol.for('onceward.exchange');

type Guarded = Request & { [EXCHANGE]?: Exchange };

export function exchangeOf(request: Request): Exchange | undefined {
  return (request as Guarded)[EXCHANGE];
}

/** The attempt of a request whose handler is running. Throws for one that was passed through unprotected. */
export function attemptOf(request: Request): Attempt {
  const attempt = exchangeOf(request)?.attempt;
  if (attempt) return attempt;
  throw setupError('attemptOf: this request is not protected. Pass the one that the handler was given.');
}

/** `headers` are those of middleware ahead of the adapter. */
export function toResponse({ status, headers: own, body }: Answer, headers: Headers = new Headers()): Response {
  applyHeaders(own, {
    set(name, value) {
      headers.delete(name);
      for (const item of [value].flat()) headers.append(name, item);
    },
    remove: (name) => headers.delete(name),
  });
  if (body.length === 0 || declaredLength(status, {}) === 0) return new Response(null, { status, headers });
  headers.set('content-length', String(Buffer.byteLength(body)));
  // A string would get a content type of its own.
  return new Response(headers.has('content-type') ? body : Buffer.from(body), { status, headers });
}

/** Runs the handler within its exchange, and gives the response to send once that is stored. */
export async function runHandler(
  request: Request,
  exchange: Exchange,
  handler: () => Response | Promise<Response>,
  ahead?: Headers,
): Promise<Response> {
  (request as Guarded)[EXCHANGE] = exchange;
  const baseline: HeaderSet = ahead ? Object.fromEntries(ahead) : {};
  const { signal } = request;
  const hungUp = (): void => exchange.hungUp();
  if (signal.aborted) hungUp();
  signal.addEventListener('abort', hungUp);
  let response: Response;
  try {
    response = await handler();
    if (typeof response?.status !== 'number') throw new TypeError('The handler must return a Response.');
  } catch (thrown) {
    // Frameworks let a handler answer by throwing, most often with a redirect after its work is done.
    if (thrown instanceof Response) throw await record(exchange, thrown, baseline, ahead);
    const redirect = thrownRedirect(thrown);
    await (redirect ? exchange.finish(redirect) : exchange.fail(thrown));
    throw thrown;
  } finally {
    signal.removeEventListener('abort', hungUp);
  }
  try {
    return await record(exchange, response, baseline, ahead);
  } catch (error) {
    // A response that can't be read must not leave its key in progress for good.
    await exchange.finish({ status: response.status, headers: {}, body: undefined });
    throw error;
  }
}

/** The `redirect()` of Next.js or SvelteKit. */
function thrownRedirect(thrown: unknown): Answer | undefined {
  const { digest, ...own } = Object(thrown) as { digest?: unknown; status?: unknown; location?: unknown };
  const [, location = own.location, status = own.status] =
    /^NEXT_REDIRECT;\w+;(.*);(\d+);$/s.exec(String(digest)) ?? [];
  if (typeof location !== 'string' || !/^30\d$/.test(String(status))) return undefined;
  return { status: Number(status), headers: { location }, body: '' };
}

async function record(exchange: Exchange, response: Response, baseline: HeaderSet, ahead?: Headers): Promise<Response> {
  const { status, statusText } = response;
  const all = Object.fromEntries(response.headers);
  const head = { status, headers: handlerHeaders(baseline, { ...baseline, ...all }) };
  if (!exchange.keeps(status) || !response.body) {
    const instead = await exchange.finish({ ...head, body: '' });
    return instead ? toResponse(instead, ahead) : response;
  }
  const relayed = await relay(exchange, head, declaredLength(status, all), response.body);
  if ('instead' in relayed) return toResponse(relayed.instead, ahead);
  const body = relayed.body instanceof Readable ? toWeb(relayed.body) : relayed.body;
  return new Response(body, { status, statusText, headers: response.headers });
}

/** `Readable.toWeb` counts chunks against a limit meant for bytes, and so reads far ahead of a slow client. */
function toWeb(source: Readable): ReadableStream<Uint8Array> {
  const chunks = source[Symbol.asyncIterator]();
  return new ReadableStream({
    async pull(controller) {
      const { done, value } = await chunks.next();
      if (done) controller.close();
      else controller.enqueue(value);
    },
    cancel: () => void source.destroy(),
  });
}
