import type { ServerResponse } from 'node:http';
import type { Answer } from '../format/answers.js';
import { BodyCopy } from './body-copy.js';
import type { Exchange, Made } from './exchange.js';
import { applyHeaders, declaredLength, type HeaderSet, handlerHeaders, restoreHeaders } from './headers.js';
import { closeUnheard, divertHeaders, outliveHangUp } from './node-hang-up.js';

type Method = (this: ServerResponse, ...args: unknown[]) => unknown;
type Methods = Record<'write' | 'end' | 'writeHead' | 'flushHeaders' | 'setHeader' | 'removeHeader', Method>;
type Chunk = string | Uint8Array;

function targetOf(response: ServerResponse): Parameters<typeof applyHeaders>[1] {
  return { set: (name, value) => response.setHeader(name, value), remove: (name) => response.removeHeader(name) };
}

export function sendAnswer(response: ServerResponse, { status, headers, body }: Answer): void {
  response.statusCode = status;
  applyHeaders(headers, targetOf(response));
  if (body.length > 0) response.setHeader('content-length', Buffer.byteLength(body));
  response.end(body);
}

/** Records an answer that is written to a Node response, however it is written, and holds its end until it is stored. */
export class Recorder {
  /** `holding`: the answer is whole and being stored. A second answer meanwhile, such as an error page, is ignored. */
  phase: 'recording' | 'holding' | 'passing' = 'recording';
  /** What is written from now on reaches no client. */
  unheard = false;
  readonly response: ServerResponse;
  readonly exchange: Exchange;
  readonly #isTimeout: (() => boolean) | undefined;
  readonly #write: Method;
  readonly #end: Method;
  #baseline: HeaderSet;
  #head: Omit<Made, 'body'> | undefined = undefined;
  #declaredLength = 0;
  #copy: BodyCopy | undefined = undefined;
  #unsent: Uint8Array[] | undefined = undefined;
  /** The status of an answer that went out while the handler was still running. */
  #timeoutStatus: number | undefined = undefined;

  /** `baseline` is the headers that middleware has set so far. */
  constructor(response: ServerResponse, exchange: Exchange, baseline: HeaderSet, isTimeout?: () => boolean) {
    this.response = response;
    this.exchange = exchange;
    this.#isTimeout = isTimeout;
    this.#baseline = baseline;
    const methods = response as unknown as Methods;
    const { write, end, writeHead, flushHeaders } = methods;
    this.#write = write;
    this.#end = end;
    const onWrite: Method = (...args) => (this.phase === 'passing' ? write.apply(response, args) : this.#onWrite(args));
    const onEnd: Method = (...args) => this.#onEnd(args);
    const onWriteHead: Method = (...args) => {
      if (this.phase === 'passing') return writeHead.apply(response, args);
      if (this.phase === 'holding') return response;
      const [status, reason] = args;
      if (!this.#head) {
        response.statusCode = status as number;
        this.#takeHead(args[typeof reason === 'string' ? 2 : 1] ?? args[2]);
      }
      return this.unheard
        ? response
        : writeHead.apply(response, typeof reason === 'string' ? [status, reason] : [status]);
    };
    const onFlushHeaders: Method = () => {
      if (this.phase === 'recording') this.#takeHead();
      // Where there is no body, the head is the whole answer.
      if (this.phase === 'passing' || (this.#declaredLength > 0 && !this.unheard)) flushHeaders.call(response);
    };
    // V8 puts a function that is assigned where it is written in the old generation, and the whole request follows it.
    methods.write = onWrite;
    methods.end = onEnd;
    methods.writeHead = onWriteHead;
    methods.flushHeaders = onFlushHeaders;
    outliveHangUp(this);
  }

  /** Whether part of an answer has been written, so that no other can take its place. */
  get hasBegun(): boolean {
    return this.phase === 'recording' && this.#head !== undefined;
  }

  /** Ends an answer that can't be had whole, since nobody is listening. The work is done, so it must not run again. */
  cutShort(): void {
    if (!this.#head || this.phase !== 'recording') return;
    this.phase = 'holding';
    this.exchange.finish({ ...this.#head, body: undefined });
    closeUnheard(this.response, false);
  }

  /** Before anything is passed on: middleware ahead of the adapter then adds its own headers, and may compress. */
  #takeHead(given?: unknown): Omit<Made, 'body'> {
    if (this.#head) return this.#head;
    const { response } = this;
    if (given) setGivenHeaders(response, given);
    const headers = response.getHeaders();
    this.#declaredLength = declaredLength(response.statusCode, headers);
    this.#head = { status: response.statusCode, headers: handlerHeaders(this.#baseline, headers) };
    return this.#head;
  }

  #onWrite(args: unknown[]): unknown {
    if (this.phase === 'recording') {
      this.#copy ??= new BodyCopy(this.exchange.maxResultBytes);
      const bytes = this.#copy.add(args[0] as Chunk, encodingIn(args));
      this.#takeHead();
      if (this.unheard) {
        if (this.#copy.overflowed || this.exchange.abandoned) this.cutShort();
      } else if (this.#copy.length < this.#declaredLength) {
        return this.#write.apply(this.response, args);
      } else {
        this.#unsent = [...(this.#unsent ?? []), Buffer.from(bytes)];
      }
    }
    const callback = callbackIn(args);
    if (callback) process.nextTick(callback);
    return true;
  }

  #onEnd(args: unknown[]): ServerResponse {
    const { response, exchange } = this;
    if (this.phase !== 'recording' && this.#timeoutStatus) {
      // The handler answers just as the timeout goes out: too late to be sent, too early to be recorded.
      exchange.finish({ status: this.#lateStatus(), headers: {}, body: undefined });
      return response;
    }
    if (this.phase === 'passing') return this.#end.apply(response, args) as ServerResponse;
    if (this.phase === 'holding') return response;
    const chunk = (typeof args[0] !== 'function' && args[0]) || '';
    let body: Made['body'];
    if (!this.#copy && (Buffer.isBuffer(chunk) || (typeof chunk === 'string' && !encodingIn(args)))) {
      body = chunk;
    } else {
      this.#copy ??= new BodyCopy(exchange.maxResultBytes);
      this.#copy.add(chunk as Chunk, encodingIn(args));
      body = this.#copy.whole;
    }
    const { status, headers } = this.#takeHead();
    if (this.#isTimeout?.()) exchange.timedOut();
    this.phase = 'holding';
    const finishing = exchange.finish({ status, headers, body });
    const { statusMessage } = response;
    this.#freezeHeaders();
    finishing
      .then((instead) => {
        response.statusCode = status;
        response.statusMessage = statusMessage;
        this.#deliver(args, instead);
      })
      .catch((error) => response.destroy(error));
    return response;
  }

  /** The app can't tell that an answer is being held, and may start another, even just after that has gone out. */
  #freezeHeaders(): void {
    const { response } = this;
    const methods = response as unknown as Methods;
    for (const name of ['setHeader', 'removeHeader'] as const) {
      const original = methods[name];
      const frozen: Method = (...args) =>
        this.phase === 'holding' || response.headersSent ? response : original.apply(response, args);
      methods[name] = frozen;
    }
  }

  #deliver(args: unknown[], instead: Answer | undefined): void {
    const { response } = this;
    this.phase = 'passing';
    if (this.unheard) {
      callbackIn(args)?.();
      closeUnheard(response, true);
    } else if (!instead) {
      for (const bytes of this.#unsent ?? []) this.#write.call(response, bytes);
      this.#end.apply(response, args);
    } else if (response.headersSent) {
      response.destroy();
    } else {
      restoreHeaders(this.#baseline, response.getHeaders(), targetOf(response));
      sendAnswer(response, instead);
    }
    if (this.exchange.overtaken && !this.#timeoutStatus) this.#awaitLateAnswer();
    else if (this.unheard) this.phase = 'holding';
  }

  /** A timeout has gone out. Once loggers have seen it, the response is the handler's again, as if it were new. */
  #awaitLateAnswer(): void {
    const { response } = this;
    this.#timeoutStatus = response.statusCode;
    const divert = (): void => {
      divertHeaders(response);
      response.statusCode = this.#lateStatus();
      this.#baseline = {};
      this.#head = this.#copy = this.#unsent = undefined;
      this.unheard = true;
      this.phase = 'recording';
    };
    if (response.closed) divert();
    else response.once('close', () => process.nextTick(divert));
  }

  #lateStatus(): number {
    return this.response.statusCode === this.#timeoutStatus ? 200 : this.response.statusCode;
  }
}

/** Headers given to `writeHead` may never show in `getHeaders`. They come as an object, a flat list or pairs. */
function setGivenHeaders(response: ServerResponse, given: unknown): void {
  if (!Array.isArray(given)) {
    for (const [name, value] of Object.entries(given as object)) response.setHeader(name, value);
    return;
  }
  const flat: string[] = Array.isArray(given[0]) ? given.flat() : given;
  for (let index = 0; index < flat.length; index += 2) response.removeHeader(flat[index] as string);
  for (let index = 0; index < flat.length; index += 2)
    response.appendHeader(flat[index] as string, flat[index + 1] as string);
}

function encodingIn(args: unknown[]): BufferEncoding | undefined {
  return typeof args[1] === 'string' ? (args[1] as BufferEncoding) : undefined;
}

function callbackIn(args: unknown[]): (() => void) | undefined {
  return args.find((arg) => typeof arg === 'function') as (() => void) | undefined;
}
