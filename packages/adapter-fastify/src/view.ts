import { Stream } from 'node:stream';
import { type Body, NodeRequestView } from '@onceward/core/http';
import type { FastifyReply, FastifyRequest } from 'fastify';

export class FastifyView extends NodeRequestView {
  readonly #request: FastifyRequest;

  constructor(request: FastifyRequest, reply: FastifyReply) {
    super(request.raw, reply.raw, request.originalUrl);
    this.#request = request;
  }

  get isMultipart(): boolean {
    return /^multipart\//i.test(this.#request.headers['content-type'] ?? '');
  }

  protected parsedBody(): Body | undefined {
    const { body } = this.#request;
    return body === undefined || body instanceof Stream ? undefined : { parsed: body };
  }
}
