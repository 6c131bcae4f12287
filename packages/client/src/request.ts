import type { ClientOptions, SendOptions } from './options.js';
import { withTimeout } from './time.js';

export type Input = string | URL | Request;

/** The request without its body. Building it makes `Request` refuse bad input once, before any try. */
export function buildHead(input: Input, options: SendOptions, client: ClientOptions): Request {
  const source = input instanceof Request ? input : undefined;
  const headers = new Headers(client.headers);
  for (const [name, value] of new Headers(options.headers ?? source?.headers)) headers.set(name, value);
  // An empty body stands in for the source's own, which the new Request would otherwise take away.
  const body = source && hasBody(source) ? new Blob() : null;
  const head = new Request(source ?? join(client.baseUrl, String(input)), { ...options, headers, body, signal: null });
  if (!/^https?:/.test(head.url)) throw new TypeError('The URL must start with http:// or https://.');
  if (head.mode === 'no-cors') throw new TypeError('Mode "no-cors" drops the key, so a retry could run twice.');
  return head;
}

function join(baseUrl: string | URL | undefined, url: string): string | URL {
  if (baseUrl === undefined || /^https?:\/\//i.test(url)) return url;
  return `${String(baseUrl).replace(/\/$/, '')}/${url.replace(/^\//, '')}`;
}

function hasBody(request: Request): boolean {
  return request.body !== null && request.method !== 'GET' && request.method !== 'HEAD';
}

/**
 * Encodes the body once, so that every try sends the same bytes: the same multipart boundary, a stream that can
 * be read only once, a buffer that the caller goes on to reuse. Puts the body's type on `head`.
 */
export async function freezeBody(
  head: Request,
  input: Input,
  options: SendOptions,
  timeoutMs: number,
  signal: AbortSignal | undefined,
): Promise<Blob | null> {
  const given = encode(options);
  const source = given ?? (input instanceof Request && hasBody(input) ? input : undefined);
  if (source === undefined) return null;
  if (head.method === 'GET' || head.method === 'HEAD') {
    throw new TypeError(`A ${head.method} request has no body. Use post(), or set "method".`);
  }
  const type = given?.headers.get('Content-Type');
  if (type && !head.headers.has('Content-Type')) head.headers.set('Content-Type', type);
  return withTimeout(timeoutMs, signal, (limit: AbortSignal): Promise<Blob> => {
    // Firefox has no `Request.body`. Elsewhere the pipe cancels a stream that is given up on.
    if (!source.body) return source.blob();
    return new Response(source.body.pipeThrough(new TransformStream(), { signal: limit })).blob();
  });
}

function encode({ body, json }: SendOptions): Response | undefined {
  if (body === undefined || body === null) return json === undefined ? undefined : Response.json(json);
  if (json !== undefined) throw new TypeError('Give "json" or "body", not both.');
  if (Array.isArray(body) || Object.getPrototypeOf(body) === Object.prototype) {
    throw new TypeError('Option "body" is a plain object or array. Pass it as "json".');
  }
  return new Response(body);
}
