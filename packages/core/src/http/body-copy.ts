/** A copy of an answer's body as it goes by. Past `maxBytes` it only counts, so a huge answer costs no memory. */
export class BodyCopy {
  length = 0;
  readonly #maxBytes: number;
  #chunks: Buffer[] = [];

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  get overflowed(): boolean {
    return this.length > this.#maxBytes;
  }

  /** Gives the chunk as bytes. While they are kept they are a copy, since a writer may reuse its buffer. */
  add(chunk: string | Uint8Array, encoding?: BufferEncoding): Uint8Array {
    if (typeof chunk !== 'string' && !(chunk instanceof Uint8Array)) {
      throw new TypeError(`An answer is made of strings and bytes, but a chunk is of type ${typeof chunk}.`);
    }
    const bytes =
      typeof chunk === 'string' ? Buffer.from(chunk, encoding) : this.overflowed ? chunk : Buffer.from(chunk);
    this.length += bytes.length;
    if (this.overflowed) this.#chunks = [];
    else this.#chunks.push(bytes as Buffer);
    return bytes;
  }

  get whole(): Buffer | undefined {
    if (this.overflowed) return undefined;
    return this.#chunks.length === 1 ? this.#chunks[0] : Buffer.concat(this.#chunks);
  }
}
