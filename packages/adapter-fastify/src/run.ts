import { ServerResponse } from 'node:http';
import { Readable } from 'node:stream';
import {
  type Answer,
  baselineOf,
  chain,
  declaredLength,
  type Exchange,
  type HeaderSet,
  handlerHeaders,
  isPending,
  type Maybe,
  Recorder,
  relay,
  restoreHeaders,
} from '@onceward/core/http';
import type { FastifyReply } from 'fastify';
import { headersOf, isStream, prepare, reopenSend, setHeld, untilClosed, unwrap } from './reply.js';

/** One run of a route's handler: follows it, and records whatever it answers. */
export class Run {
  readonly exchange: Exchange;
  readonly #reply: FastifyReply;
  #baseline: HeaderSet;
  /** For an answer that bypasses `onSend`: `hijack()`, or writing to `reply.raw`. */
  #recorder: Recorder;
  #answered = false;
  #handlerIsRunning = false;
  #divert: (() => void) | undefined = undefined;

  constructor(reply: FastifyReply, exchange: Exchange) {
    this.exchange = exchange;
    this.#reply = reply;
    this.#baseline = baselineOf(reply.getHeaders());
    this.#recorder = new Recorder(reply.raw, exchange, this.#baseline);
    const { send } = reply;
    const onSend = (payload?: unknown): FastifyReply => {
      // Serialising, or a hook, may yet fail. That must not make finished work run again.
      if (!(payload instanceof Error)) exchange.succeeded(reply.statusCode);
      return send.call(reply, payload);
    };
    // Named first, for the reason given in `Recorder`.
    reply.send = onSend;
  }

  /** Calls the handler, and gives Fastify what it should send. */
  call(handler: () => unknown): unknown {
    const reply = this.#reply;
    let result: unknown;
    try {
      result = handler();
    } catch (error) {
      return this.#threw(error);
    }
    if (result === undefined || result === reply) return untilClosed(reply);
    if (!isPending(result)) return this.#returned(result);

    this.#handlerIsRunning = true;
    this.exchange.handlerStarted();
    // An async handler that returns the reply has ended, though its promise waits for the answer to go out.
    const { then } = reply;
    let returnedReply = false;
    const onThen: FastifyReply['then'] = (fulfilled, rejected) => {
      returnedReply = true;
      this.#handlerEnded();
      then.call(reply, fulfilled, rejected);
    };
    // biome-ignore lint/suspicious/noThenProperty: a Fastify reply is a thenable already
    reply.then = onThen;
    return result.then(
      (payload) => {
        const forFastify = returnedReply && payload === undefined ? undefined : this.#returned(payload);
        this.#handlerEnded();
        return forFastify;
      },
      (error) => {
        this.exchange.handlerThrew(error);
        this.#handlerEnded();
        return this.#threw(error);
      },
    );
  }

  /** The `onSend` step. It gives the payload to go on with, once the answer is stored. */
  send(payload: unknown): Maybe<unknown> {
    // An error in a later hook brings the error page this way, after the answer has been judged.
    if (this.#answered) return payload;
    this.#answered = true;
    this.#recorder.phase = 'passing';
    const reply = this.#reply;
    const body =
      Object.prototype.toString.call(payload) === '[object Response]' ? unwrap(reply, payload as Response) : payload;
    const status = reply.statusCode;
    const all = reply.getHeaders();
    const headers = handlerHeaders(this.#baseline, all);

    const deliver = (instead: Answer | undefined, own: unknown): unknown => {
      setHeld(reply, false);
      reply.code(status);
      if (this.exchange.overtaken) this.#awaitLateAnswer();
      if (this.#recorder.unheard) {
        // Nobody would read a stream, so it would wait for ever.
        if (own instanceof Readable) own.destroy();
        return null;
      }
      if (!instead) return own;
      restoreHeaders(this.#baseline, reply.getHeaders(), headersOf(reply));
      return prepare(reply, instead) ?? null;
    };
    setHeld(reply, true);
    return isStream(body)
      ? relay(this.exchange, { status, headers }, declaredLength(status, all), body).then(
          (relayed) => ('instead' in relayed ? deliver(relayed.instead, null) : deliver(undefined, relayed.body)),
          (error) => {
            setHeld(reply, false);
            throw error;
          },
        )
      : this.exchange
          .finish({ status, headers, body: (body ?? '') as string | Buffer })
          .then((instead) => deliver(instead, body));
  }

  get #hasRawAnswer(): boolean {
    return !this.#answered && (this.#recorder.phase !== 'recording' || this.#recorder.hasBegun);
  }

  #returned(payload: unknown): unknown {
    const reply = this.#reply;
    this.#divert?.();
    if (this.#answered || this.#hasRawAnswer || reply.sent) return untilClosed(reply);
    if (payload instanceof Error) this.exchange.handlerThrew(payload);
    // Sent from here, since Fastify sends nothing for a handler that outlives a timeout, or returns nothing after a hang-up.
    return untilClosed(reply.send(payload));
  }

  #threw(error: unknown): unknown {
    const { exchange } = this;
    exchange.handlerThrew(error);
    const isBroken =
      !this.#answered && this.#recorder.phase === 'recording' && (this.#recorder.hasBegun || this.#reply.sent);
    if (isBroken || exchange.overtaken) {
      return chain(exchange.fail(error), () => {
        throw error;
      });
    }
    if (!this.#answered && !this.#hasRawAnswer) throw error;
    this.#reply.log.error({ err: error }, 'The handler threw after it had answered');
    return untilClosed(this.#reply);
  }

  #handlerEnded(): void {
    if (this.#handlerIsRunning) this.exchange.handlerEnded();
    this.#handlerIsRunning = false;
  }

  /** A timeout is going out. After it, the reply gets a response of its own, for an answer that only retries will see. */
  #awaitLateAnswer(): void {
    if (this.#divert) return;
    const reply = this.#reply;
    const { raw, statusCode } = reply;
    this.#divert = (): void => {
      if (reply.raw !== raw || !(raw.writableEnded || raw.destroyed)) return;
      reply.raw = new ServerResponse(reply.request.raw);
      reply.code(raw.statusCode === statusCode ? 200 : raw.statusCode);
      for (const name of ['content-type', 'content-length', 'content-encoding', 'retry-after'])
        reply.removeHeader(name);
      this.#baseline = baselineOf(reply.getHeaders());
      this.#recorder = new Recorder(reply.raw, this.exchange, this.#baseline);
      this.#recorder.unheard = true;
      this.#answered = false;
      reopenSend(reply);
    };
    raw.once('close', this.#divert);
    setImmediate(() => raw.socket?.destroyed !== false && this.#divert?.());
  }
}
