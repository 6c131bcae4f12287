import type { IncomingMessage, ServerResponse } from 'node:http';
import { setupError } from '../errors.js';
import { chain, type Maybe } from '../maybe.js';
import { tooLarge } from './content.js';
import type { Body, RequestView } from './view.js';

const PEEKED = Symbol.for('onceward.body');
const MUTED = Symbol('muted');

type Listener = (chunk: Buffer) => void;
type Peekable = IncomingMessage & { [PEEKED]?: Buffer; [MUTED]?: Listener[]; _readableState: { ended: boolean } };

/** A request of Node's HTTP server. Adapters say what their parsers have made of its body. */
export abstract class NodeRequestView implements RequestView {
  readonly method: string;
  readonly url: string;
  readonly #message: Peekable;
  readonly #response: ServerResponse;

  constructor(message: IncomingMessage, response: ServerResponse, url: string) {
    this.method = message.method as string;
    this.url = url;
    this.#message = message as Peekable;
    this.#response = response;
  }

  /** `undefined` if no parser has left anything. */
  protected abstract parsedBody(): Maybe<Body | undefined>;

  header(name: string): string | string[] | undefined {
    const { headers, rawHeaders } = this.#message;
    const value = headers[name];
    if (typeof value !== 'string' || !value.includes(', ')) return value;
    // Node joins a repeated header with a comma.
    const values = rawHeaders.filter((_, index) => index % 2 === 1 && rawHeaders[index - 1]?.toLowerCase() === name);
    return values.length > 1 ? values : value;
  }

  isUnparsed(): boolean {
    const message = this.#message;
    return !message.readableEnded && this.#mayHaveBody() && (!message.readableDidRead || PEEKED in message);
  }

  hasHungUp(): boolean {
    return this.#response.destroyed || this.#response.writableEnded || this.#message.socket?.destroyed === true;
  }

  body(maxBytes: number): Maybe<Body> {
    const message = this.#message;
    const peeked = message[PEEKED];
    if (peeked) return { bytes: peeked };
    if (this.isUnparsed()) {
      return peek(message, maxBytes).then(
        async (bytes) => (bytes.length === 0 && (await this.parsedBody())) || { bytes },
      );
    }
    return chain(this.parsedBody(), (body) => {
      if (body || !message.readableDidRead) return body ?? { parsed: undefined };
      throw setupError(
        'The body was read before Onceward, and was not left where it can be compared with a retry. ' +
          'Put Onceward before whatever reads it, or set "fingerprint".',
      );
    });
  }

  /** Call just before the app goes on: middleware that was listening to the body then hears it, once. */
  handOver(): void {
    const message = this.#message;
    if (!message[MUTED]) return;
    for (const listener of message[MUTED].splice(0)) message.on('data', listener);
    message.resume();
  }

  #mayHaveBody(): boolean {
    const { headers, httpVersionMajor } = this.#message;
    const length = headers['content-length'];
    return length === undefined ? 'transfer-encoding' in headers || httpVersionMajor > 1 : Number(length) > 0;
  }
}

/** Reads the whole body and puts it back before the stream can end, so that later parsers find it untouched. */
function peek(message: Peekable, maxBytes: number): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    if (Number(message.headers['content-length']) > maxBytes) throw tooLarge(maxBytes);
    const chunks: Buffer[] = [];
    let length = 0;
    if (message.readableFlowing) {
      message[MUTED] = message.rawListeners('data') as Listener[];
      // One by one: after `removeAllListeners`, a stream still believes that someone is listening.
      for (const listener of message[MUTED]) message.off('data', listener);
      message.pause();
    }

    const stop = (): void => {
      message.off('readable', take).off('close', abort);
    };
    const abort = (): void => {
      stop();
      reject(Object.assign(new Error('The client hung up before it had sent the whole body.'), { status: 400 }));
    };
    /** Gives whether it is done. It never reads an empty buffer: on an ended stream, that would emit `end`. */
    function take(): boolean {
      while (message.readableLength > 0 && length <= maxBytes) {
        const chunk = message.read();
        chunks.push(typeof chunk === 'string' ? Buffer.from(chunk, message.readableEncoding ?? undefined) : chunk);
        length += (chunks.at(-1) as Buffer).length;
      }
      if (length > maxBytes) {
        stop();
        message.on('data', () => {}).resume();
        reject(tooLarge(maxBytes));
      } else if (message._readableState.ended) {
        stop();
        const bytes = Buffer.concat(chunks);
        if (length > 0) message.unshift(bytes);
        message[PEEKED] = bytes;
        resolve(bytes);
      } else {
        return false;
      }
      return true;
    }

    if (message.destroyed) return abort();
    if (!message._readableState.ended) message.read(0);
    if (!take()) message.on('readable', take).on('close', abort);
  });
}
