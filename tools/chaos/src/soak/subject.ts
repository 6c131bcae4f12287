import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { Agent, type ClientRequest, type IncomingMessage, type OutgoingHttpHeaders, request } from 'node:http';
import { LOOPBACK, startChild } from '../common/children.js';
import type { SubjectSettings } from './app.js';

export const ADAPTERS = ['express', 'fastify', 'fetch'] as const;
export type Adapter = (typeof ADAPTERS)[number];

const HEAP_CAP_MIB = 192;
/** A subject that hangs fails its check. */
const SILENCE_MS = 60_000;

export interface Command {
  /** First make this many new keys. */
  write?: number;
  /** First collect garbage. */
  collect?: boolean;
}

export interface Gauges {
  runs: number;
  streamedBytes: number;
  mostWithDriver: number;
  /** How many operations the store takes at once, for each shard. */
  window: number;
  cpuMs: number;
  /** Buffers included. */
  heapBytes: number;
  /** Resident memory at its highest. */
  peakBytes: number;
}

export interface Subject {
  gauges(command?: Command): Promise<Gauges>;
  /** Starts a request for an answer of this size, with a new key unless `headers` has one. */
  open(answerBytes: number, headers?: OutgoingHttpHeaders): ClientRequest;
  post(answerBytes: number, body?: string, headers?: OutgoingHttpHeaders): Promise<{ status: number; bytes: number }>;
}

export async function responseTo(outgoing: ClientRequest): Promise<IncomingMessage> {
  return (await once(outgoing, 'response'))[0];
}

export async function bytesIn(response: IncomingMessage): Promise<number> {
  let bytes = 0;
  for await (const chunk of response) bytes += chunk.length;
  return bytes;
}

/** Runs an app under a capped heap for as long as `measure` takes. */
export async function withSubject<T>(settings: SubjectSettings, measure: (subject: Subject) => Promise<T>): Promise<T> {
  const flags = ['--expose-gc', `--max-old-space-size=${HEAP_CAP_MIB}`];
  const file = new URL('./app.js', import.meta.url);
  const { child, ready: port, kill } = await startChild<SubjectSettings, number>(file, settings, flags);
  const agent = new Agent({ keepAlive: true, maxFreeSockets: 4096, timeout: SILENCE_MS });
  const died = once(child, 'exit').then(() => Promise.reject(new Error('The app ended by itself.')));

  const open: Subject['open'] = (answerBytes, given) => {
    const headers = { 'content-type': 'application/json', 'idempotency-key': randomUUID(), ...given };
    const outgoing = request({ host: LOOPBACK, port, agent, method: 'POST', path: `/${answerBytes}`, headers });
    return outgoing.on('timeout', () => outgoing.destroy(new Error('The app does not answer.')));
  };
  const subject: Subject = {
    open,
    async post(answerBytes, body = '{}', headers = {}) {
      const response = await responseTo(open(answerBytes, headers).end(body));
      return { status: response.statusCode as number, bytes: await bytesIn(response) };
    },
    async gauges(command = {}) {
      child.send(command);
      return (await once(child, 'message'))[0];
    },
  };
  try {
    return await Promise.race([measure(subject), died]);
  } finally {
    agent.destroy();
    await kill();
  }
}
