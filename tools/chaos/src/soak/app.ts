// The process under measurement: routes behind one adapter, a writer of keys, and gauges for its parent.
import { randomUUID } from 'node:crypto';
import { createServer, type Server } from 'node:http';
import { Readable } from 'node:stream';
import { createIdempotency, type Store } from '@onceward/core';
import { type Breakage, brokenBy } from '../common/broken-stores.js';
import { announce, childSettings } from '../common/children.js';
import { openStore, type StoreAddress } from '../common/stores.js';
import type { Adapter, Command, Gauges } from './subject.js';

export interface SubjectSettings {
  adapter: Adapter;
  address: StoreAddress;
  ttlMs?: number;
  breakage?: Breakage | undefined;
}

const { adapter, address, ttlMs, breakage } = childSettings<SubjectSettings>();
const counts = { runs: 0, streamedBytes: 0, withDriver: 0, mostWithDriver: 0, window: 0 };

/** Counts the operations that the store's driver has been given and has not answered. */
function watched(store: Store): Store {
  counts.window = store.batching ? store.batching.size * store.batching.parallel : 0;
  const apply: Store['apply'] = (operations, timeoutMs) => {
    const answers = store.apply(operations, timeoutMs);
    if (!(answers instanceof Promise)) return answers;
    counts.withDriver += operations.length;
    counts.mostWithDriver = Math.max(counts.mostWithDriver, counts.withDriver);
    return answers.finally(() => {
      counts.withDriver -= operations.length;
    });
  };
  return { ...store, apply };
}

const idempotency = createIdempotency({ store: watched(brokenBy(breakage, await openStore(address))), ttlMs });

/** The answer to `POST /:bytes`, made only as fast as it is read. */
function answerOf(bytes: unknown): Readable {
  counts.runs++;
  function* chunks(): Generator<Buffer> {
    for (let left = Number(bytes); left > 0; left -= 65_536) {
      const chunk = Buffer.alloc(Math.min(left, 65_536), 'x');
      counts.streamedBytes += chunk.length;
      yield chunk;
    }
  }
  return Readable.from(chunks(), { objectMode: false });
}

const servers: Record<Adapter, () => Promise<Server>> = {
  async express() {
    const { default: express } = await import('express');
    const { idempotent } = await import('@onceward/adapter-express');
    const app = express().use(express.json({ limit: '1mb' }));
    app.post('/:bytes', idempotent(idempotency, { scope: 'shared' }), (req, res) => {
      answerOf(req.params.bytes).pipe(res);
    });
    return createServer({ keepAliveTimeout: 0 }, app);
  },

  async fastify() {
    const { fastify } = await import('fastify');
    const { idempotencyPlugin } = await import('@onceward/adapter-fastify');
    const app = fastify();
    // Leaves such a body unread, as an upload plugin does, so that the adapter's limit is the only one.
    app.addContentTypeParser('application/octet-stream', (_request, _body, done) => done(null));
    await app.register(idempotencyPlugin, { idempotency, scope: 'shared', global: true });
    app.post<{ Params: { bytes: string } }>('/:bytes', async (request) => answerOf(request.params.bytes));
    await app.ready();
    return app.server;
  },

  async fetch() {
    const { getRequestListener } = await import('@hono/node-server');
    const { withIdempotency } = await import('@onceward/adapter-fetch');
    const handler = withIdempotency(
      idempotency,
      { scope: 'shared' },
      (request: Request) => new Response(ReadableStream.from(answerOf(new URL(request.url).pathname.slice(1)))),
    );
    return createServer(
      { keepAliveTimeout: 0 },
      getRequestListener((request) => handler(request)),
    );
  },
};

async function writeKeys(keys: number): Promise<void> {
  let left = keys;
  const writer = async (): Promise<void> => {
    while (left-- > 0) await idempotency.run({ name: 'soak', key: randomUUID() }, () => ({ order: counts.runs++ }));
  };
  await Promise.all(Array.from({ length: 256 }, writer));
}

process.on('message', async ({ write = 0, collect = false }: Command) => {
  await writeKeys(write);
  if (collect) (gc as () => void)();
  const { user, system } = process.cpuUsage();
  const { heapUsed, external } = process.memoryUsage();
  const peakBytes = 1024 * process.resourceUsage().maxRSS;
  const gauges: Gauges = { ...counts, cpuMs: (user + system) / 1000, heapBytes: heapUsed + external, peakBytes };
  process.send?.(gauges);
});
announce(await servers[adapter]());
