// What the adapter does to a Fastify reply.
import { type Answer, applyHeaders } from '@onceward/core/http';
import type { FastifyReply } from 'fastify';

const HELD = Symbol('onceward.held');

type Held = FastifyReply & { [HELD]?: boolean };

const sentOrHeld: PropertyDescriptor & ThisType<Held> = {
  configurable: true,
  get() {
    return this[HELD] || Reflect.get(Object.getPrototypeOf(this), 'sent', this);
  },
};

/** While an answer waits for the store, Fastify must treat it as sent, or it would send another. */
export function setHeld(reply: Held, held: boolean): void {
  if (reply[HELD] === undefined) Object.defineProperty(reply, 'sent', sentOrHeld);
  reply[HELD] = held;
}

/** What a handler returns so that Fastify sends nothing for it. Returning the reply does the same, at more cost. */
export function untilClosed({ raw }: FastifyReply): Promise<void> | undefined {
  return raw.closed ? undefined : new Promise((resolve) => raw.on('close', resolve));
}

export function headersOf(reply: FastifyReply): Parameters<typeof applyHeaders>[1] {
  return { set: (name, value) => reply.header(name, value), remove: (name) => reply.removeHeader(name) };
}

/** Sets an answer's head on the reply, and gives its payload. */
export function prepare(reply: FastifyReply, { status, headers, body }: Answer): string | Buffer | undefined {
  reply.code(status);
  applyHeaders(headers, headersOf(reply));
  return body.length === 0 ? undefined : body;
}

/** After `handlerTimeout`, Fastify bars `send` with a private flag. Should that change, retries get 410, not a run. */
export function reopenSend(reply: FastifyReply): void {
  const isBar = ({ description }: symbol): boolean => description === 'fastify.reply.isRunningOnErrorHook';
  for (const bar of Object.getOwnPropertySymbols(reply).filter(isBar)) Object.assign(reply, { [bar]: false });
}

export function isStream(payload: unknown): payload is AsyncIterable<Uint8Array> {
  return typeof payload === 'object' && payload !== null && Symbol.asyncIterator in payload;
}

/** Fastify moves a `Response`'s status and headers to the reply only after the hooks. */
export function unwrap(reply: FastifyReply, response: Response): unknown {
  reply.code(response.status);
  for (const [name, value] of response.headers) reply.header(name, value);
  for (const name of ['connection', 'keep-alive', 'transfer-encoding']) reply.removeHeader(name);
  if (response.headers.has('content-encoding')) reply.removeHeader('content-length');
  return response.body;
}
