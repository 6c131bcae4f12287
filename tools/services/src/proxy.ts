import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort, LOOPBACK } from './ports.js';

/** The proxy knows no protocol: a reply is one chunk from the server, a request all that the client sent before it. */
export interface Exchange {
  /** Empty for the later chunks of a long reply. Only the first 64 KiB or so are kept. */
  request: Buffer;
  reply: Buffer;
}

/** `'next'`: the next reply only. A predicate: every reply for which it holds, until `heal`. */
export type Replies = 'next' | ((exchange: Exchange) => boolean);

/** Requests always reach the server. Each fault replaces the one that was set before it. */
export interface FaultProxy {
  port: number;
  /** How many replies have met a fault. */
  readonly faults: number;
  /** Cuts the connection in place of the reply. */
  drop(replies?: Replies): void;
  /** Holds the reply back, and with it whatever follows on its connection. */
  delay(ms: number, replies?: Replies): void;
  /** Leaves the connection open and passes nothing back on it, from this reply on. */
  silence(replies?: Replies): void;
  /** Ends the fault, and cuts the connections that went silent, since they have lost bytes. */
  heal(): void;
  stop(): Promise<void>;
}

type Fault = 'drop' | 'silence' | { delayMs: number };

const KEPT_REQUEST_BYTES = 65_536;

/** A loopback TCP proxy to `targetPort` that loses, delays or withholds replies on demand. */
export async function startProxy(targetPort: number): Promise<FaultProxy> {
  const clients = new Set<Socket>();
  const silent = new Set<Socket>();
  let rule: { fault: Fault; replies: Replies } | undefined;
  let faults = 0;

  function faultFor(exchange: Exchange): Fault | undefined {
    if (!rule) return undefined;
    const { fault, replies } = rule;
    if (replies === 'next') rule = undefined;
    else if (!replies(exchange)) return undefined;
    faults++;
    return fault;
  }

  function relay(client: Socket): void {
    const upstream = connect({ port: targetPort, host: LOOPBACK, noDelay: true });
    let request = Buffer.alloc(0);
    clients.add(client);
    client.on('data', (chunk: Buffer) => {
      if (request.length < KEPT_REQUEST_BYTES) request = Buffer.concat([request, chunk]);
    });
    client.once('close', () => {
      clients.delete(client);
      silent.delete(client);
      upstream.destroy();
    });
    client.pipe(upstream);

    async function* passReplies(replies: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
      for await (const reply of replies) {
        if (silent.has(client)) continue;
        const fault = faultFor({ request, reply });
        request = Buffer.alloc(0);
        if (fault === 'drop') return void client.destroy();
        if (fault === 'silence') {
          silent.add(client);
          continue;
        }
        if (fault) await sleep(fault.delayMs, undefined, { ref: false });
        yield reply;
      }
    }
    // A broken connection is passed on to the other side, not reported.
    client.on('error', () => {});
    pipeline(upstream, passReplies, client).catch(() => client.destroy());
  }

  const port = await freePort();
  const server = createServer({ noDelay: true, allowHalfOpen: true }, relay).listen(port, LOOPBACK);
  await once(server, 'listening');
  const set = (fault: Fault, replies: Replies = 'next'): void => {
    rule = { fault, replies };
  };
  return {
    port,
    get faults(): number {
      return faults;
    },
    drop: (replies?: Replies): void => set('drop', replies),
    delay: (delayMs: number, replies?: Replies): void => set({ delayMs }, replies),
    silence: (replies?: Replies): void => set('silence', replies),
    heal(): void {
      rule = undefined;
      for (const client of silent) client.destroy();
    },
    async stop(): Promise<void> {
      for (const client of clients) client.destroy();
      await new Promise((resolve) => server.close(resolve));
    },
  };
}
