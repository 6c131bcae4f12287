import { type Body, type RequestView, setupError, tooLarge } from '@onceward/core/http';

/** A quoted string, or anything else, up to the next `, `. */
const LIST_ITEM = /("(?:[^"\\]|\\.)*"|.+?)(?:, |$)/g;

export class FetchView implements RequestView {
  readonly method: string;
  readonly url: string;
  readonly #request: Request;
  readonly #usedBody: (() => Promise<Body>) | undefined;

  /** `usedBody` gives a body that the framework has read and kept. */
  constructor(request: Request, usedBody?: () => Promise<Body>) {
    const { url } = request;
    this.method = request.method.toUpperCase();
    this.url = url.slice(url.indexOf('/', url.indexOf('//') + 2));
    this.#request = request;
    this.#usedBody = usedBody;
  }

  header(name: string): string | string[] | undefined {
    const value = this.#request.headers.get(name) ?? undefined;
    if (!value?.includes(', ') || name.startsWith('content-')) return value;
    // `Headers` joins a repeated header with a comma, and keeps no other trace of it.
    return Array.from(value.matchAll(LIST_ITEM), ([, item]) => item as string);
  }

  async body(maxBytes: number): Promise<Body> {
    const request = this.#request;
    if (request.bodyUsed) {
      if (this.#usedBody) return this.#usedBody();
      throw setupError('The body was read before Onceward. Read a clone of the request there, or set "fingerprint".');
    }
    if (Number(request.headers.get('content-length')) > maxBytes) throw tooLarge(maxBytes);
    const reader = request.body && request.clone().body?.getReader();
    const chunks: Uint8Array[] = [];
    let length = 0;
    for (let next = await reader?.read(); next && !next.done; next = await reader?.read()) {
      length += next.value.length;
      if (length > maxBytes) throw tooLarge(maxBytes);
      chunks.push(next.value);
    }
    return { bytes: chunks.length === 1 ? (chunks[0] as Uint8Array) : Buffer.concat(chunks) };
  }

  /** The user's functions read the body for themselves. */
  isUnparsed(): boolean {
    return false;
  }

  hasHungUp(): boolean {
    return this.#request.signal.aborted;
  }
}
