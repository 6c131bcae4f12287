// One app process: an orders API that writes each execution to its ledger file.
import { createServer, type IncomingHttpHeaders, type Server } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Attempt, createIdempotency, IdempotencyError } from '@onceward/core';
import { createNoopMeter, type Meter } from '@opentelemetry/api';
import type { PoolClient } from 'pg';
import { type Breakage, brokenBy } from '../common/broken-stores.js';
import { announce, childSettings } from '../common/children.js';
import { openStore, type StoreAddress } from '../common/stores.js';
import { ledgerWriter, nameOf } from './ledger.js';
import { type Answer, LEASE_MS, now, STORE_TIMEOUT_MS } from './terms.js';

export interface AppSettings {
  framework: 'express' | 'fastify';
  address: StoreAddress;
  proxies: Record<number, number> | undefined;
  ledger: string;
  breakage: Breakage | undefined;
}

/** What a handler reads, on either framework. Clients steer it by headers, which are outside the fingerprint. */
interface Incoming {
  headers: IncomingHttpHeaders;
  body?: unknown;
}
type Reply = [status: number, body: Answer | { code: string }];

const settings = childSettings<AppSettings>();
const note = ledgerWriter(settings.ledger);

let lastTick = now();
setInterval(() => {
  if (now() - lastTick > LEASE_MS / 4) note('stalled', now(), lastTick);
  lastTick = now();
}, 50);

const trueTime = Date.now;
process.on('message', (skewMs: number) => {
  Date.now = () => trueTime() + skewMs;
});

const meter: Meter = Object.create(createNoopMeter());
meter.createCounter = (name) => ({ add: () => name === 'idempotency.store.errors' && note('store-error', now()) });

const idempotency = createIdempotency({
  store: brokenBy(
    settings.breakage,
    await openStore(settings.address, { proxies: settings.proxies, reconnectMs: 100 }),
  ),
  leaseMs: LEASE_MS,
  storeTimeoutMs: STORE_TIMEOUT_MS,
  meterProvider: { getMeter: () => meter },
});

const scope = ({ headers }: Incoming): string => String(headers['x-user']);
const keyOf = ({ headers }: Incoming): string => String(headers['idempotency-key']);
const idOf = ({ headers }: Incoming): number => Number(headers['x-request']);
const answerTo = (request: Incoming): Answer => ({
  order: nameOf({ user: scope(request), key: keyOf(request) }),
  madeBy: idOf(request),
});

async function insert(tx: unknown, request: Incoming): Promise<void> {
  await (tx as PoolClient).query('INSERT INTO commits VALUES ($1, $2)', [answerTo(request).order, idOf(request)]);
}

/** It ignores `attempt.signal`, as careless code does. */
async function work(request: Incoming, attempt: Attempt, write?: () => Promise<void>): Promise<Answer> {
  note('began', now(), idOf(request), attempt.number);
  let succeeded = false;
  try {
    await write?.();
    if (request.headers['x-work-ms']) await sleep(Number(request.headers['x-work-ms']));
    if (request.headers['x-fail']) throw new Error('The client asked for a failure.');
    succeeded = true;
    return answerTo(request);
  } finally {
    note('ended', now(), idOf(request), succeeded);
  }
}

function reply(answer: Promise<Answer>): Promise<Reply> {
  return answer.then(
    (body) => [201, body],
    (error) => (error instanceof IdempotencyError ? [error.status, { code: error.code }] : [500, { code: 'failed' }]),
  );
}

/** Any failure behind an adapter is a 500, so that each refusal there is the adapter's own. */
function adapted(request: Incoming, attempt: Attempt, route: string): Promise<Reply> {
  const pay = (): Promise<void> => attempt.transact('pay', (tx) => insert(tx, request));
  return reply(work(request, attempt, route === 'payments' ? pay : undefined).catch(() => Promise.reject()));
}

function transfer(request: Incoming): Promise<Reply> {
  const call = { name: 'transfer', scope: scope(request), key: keyOf(request), payload: request.body };
  const answer = idempotency.transact(call, (tx, attempt) => work(request, attempt, () => insert(tx, request)));
  return reply(answer.finally(() => note('returned', now(), idOf(request))));
}

async function onExpress(): Promise<Server> {
  const [{ default: express }, { idempotent }] = await Promise.all([
    import('express'),
    import('@onceward/adapter-express'),
  ]);
  const app = express().disable('etag').use(express.json());
  app.post('/transfers', async (req, res) => {
    const [status, body] = await transfer(req);
    res.status(status).json(body);
  });
  app.post('/:route', idempotent(idempotency, { scope }), async (req, res) => {
    const [status, body] = await adapted(req, req.idempotency as Attempt, String(req.params.route));
    res.status(status).json(body);
  });
  return createServer({ keepAliveTimeout: 0 }, app);
}

async function onFastify(): Promise<Server> {
  const [{ fastify }, { idempotencyPlugin }] = await Promise.all([
    import('fastify'),
    import('@onceward/adapter-fastify'),
  ]);
  const app = fastify();
  await app.register(idempotencyPlugin, { idempotency, scope });
  app.post('/transfers', async (request, response) => {
    const [status, body] = await transfer(request);
    return response.code(status).send(body);
  });
  app.post<{ Params: { route: string } }>('/:route', { config: { idempotent: true } }, async (request, response) => {
    const [status, body] = await adapted(request, request.idempotency as Attempt, request.params.route);
    return response.code(status).send(body);
  });
  await app.ready();
  return app.server;
}

announce(await (settings.framework === 'express' ? onExpress() : onFastify()));
