import { connect, type Socket } from 'node:net';

const LAST_CHUNK = Buffer.from('\r\n0\r\n\r\n');

/**
 * A keep-alive connection with one request at a time. It costs far less than the server under test, which an HTTP
 * client does not, so the server stays busy and its CPU time holds no varying share of sleeping and waking.
 */
export class Connection {
  readonly #socket: Socket;
  #pending: { resolve(body: Buffer[]): void; reject(error: Error): void } | undefined;
  #head = '';
  #body: Buffer[] = [];
  /** Undefined until the head is whole, and NaN for a chunked body. */
  #missing: number | undefined;

  constructor(port: number) {
    this.#socket = connect({ port, host: '127.0.0.1', noDelay: true })
      .on('data', (chunk: Buffer) => this.#take(chunk))
      .on('error', (error) => this.#pending?.reject(error))
      .on('close', () => this.#pending?.reject(new Error('The server closed a connection.')));
  }

  /** Gives the answer's body as it came, and rejects unless its status is 201. */
  post(key: string, sample: number, body: Buffer): Promise<Buffer[]> {
    const socket = this.#socket;
    socket.cork();
    socket.write(
      'POST /orders HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n' +
        `Content-Length: ${body.length}\r\nIdempotency-Key: ${key}\r\nX-Sample: ${sample}\r\n\r\n`,
    );
    socket.write(body);
    socket.uncork();
    return new Promise((resolve, reject) => {
      if (socket.destroyed) reject(new Error('The connection is closed.'));
      this.#pending = { resolve, reject };
    });
  }

  close(): void {
    this.#socket.destroy();
  }

  #take(chunk: Buffer): void {
    let rest = chunk;
    if (this.#missing === undefined) {
      // Node writes a head at once, and loopback delivers so small a write whole.
      const end = chunk.indexOf('\r\n\r\n') + 4;
      this.#head = chunk.toString('latin1', 0, end);
      this.#missing = Number(/^content-length: (\d+)/im.exec(this.#head)?.[1]);
      this.#body = [];
      rest = chunk.subarray(end);
    }
    this.#body.push(rest);
    this.#missing -= rest.length;
    if (!this.#head.startsWith('HTTP/1.1 201'))
      this.#pending?.reject(new Error(`Not a 201: ${chunk.subarray(0, 600)}`));
    if (Number.isNaN(this.#missing) ? !this.#hasLastChunk() : this.#missing > 0) return;
    this.#missing = undefined;
    this.#pending?.resolve(this.#body);
  }

  /** JSON text holds no raw line break, so the marker can't be part of the body. */
  #hasLastChunk(): boolean {
    const tail = Buffer.concat(this.#body.slice(-LAST_CHUNK.length).map((part) => part.subarray(-LAST_CHUNK.length)));
    return tail.subarray(-LAST_CHUNK.length).equals(LAST_CHUNK);
  }
}

/** The text of a JSON body, without the framing of its chunks if it has any. */
export function textOf(body: Buffer[]): string {
  const lines = Buffer.concat(body).toString('latin1').split('\r\n');
  return Buffer.from(lines.filter((_, index) => lines.length === 1 || index % 2 === 1).join(''), 'latin1').toString();
}
