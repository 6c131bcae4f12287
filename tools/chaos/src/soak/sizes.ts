// What large requests, large answers and many of them cost an app with a capped heap.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { withBackend } from '../common/backends.js';
import { exactly, MIB, type Reading } from './reading.js';
import { type Adapter, bytesIn, responseTo, type Subject, withSubject } from './subject.js';

const USUAL = { bodyBytes: 20_000, resultBytes: 20_000, concurrency: 32 };
const ROUNDS = 20;
/** Ten times the input, with room for noise. A quadratic cost would show as up to 100. */
const MOST_TIMES = 15;
const STREAM_BYTES = 1024 * MIB;
const MAX_REQUEST_MIB = 10;
/** What the kernel's socket buffers on both sides of a loopback connection may hold. */
const IN_TRANSIT_MIB = 16;

function onRedis<T>(adapter: Adapter, measure: (subject: Subject) => Promise<T>): Promise<T> {
  return withBackend('redis', ({ address }) => withSubject({ adapter, address, ttlMs: 2000 }, measure));
}

function costOf(adapter: Adapter, shape: typeof USUAL): Promise<{ cpuMs: number; bytes: number; wrong: number }> {
  const lines = Array.from({ length: shape.bodyBytes / 40 }, (_, line) => ({ sku: `sku-${1e9 + line}`, quantity: 10 }));
  const body = JSON.stringify({ lines });
  return onRedis(adapter, async (subject) => {
    let wrong = 0;
    async function client(): Promise<void> {
      for (let round = 0; round < ROUNDS; round++) {
        const { status, bytes } = await subject.post(shape.resultBytes, body);
        if (status !== 200 || bytes !== shape.resultBytes) wrong++;
      }
    }
    const idle = await subject.gauges();
    // Compiling would otherwise count against the usual load, and flatter the ratio.
    await Promise.all(Array.from({ length: USUAL.concurrency }, client));
    const before = await subject.gauges();
    await Promise.all(Array.from({ length: shape.concurrency }, client));
    const after = await subject.gauges();
    return { cpuMs: after.cpuMs - before.cpuMs, bytes: after.peakBytes - idle.peakBytes, wrong };
  });
}

export async function tenfold(adapter: Adapter): Promise<Reading[]> {
  const usual = await costOf(adapter, USUAL);
  const readings: Reading[] = [];
  let { wrong } = usual;
  for (const name of ['bodyBytes', 'resultBytes', 'concurrency'] as const) {
    const large = await costOf(adapter, { ...USUAL, [name]: 10 * USUAL[name] });
    wrong += large.wrong;
    readings.push(
      { what: `10x ${name}: times the CPU`, value: large.cpuMs / usual.cpuMs, most: MOST_TIMES },
      { what: `10x ${name}: times the memory`, value: large.bytes / usual.bytes, most: MOST_TIMES },
    );
  }
  return [...readings, exactly('wrong answers', wrong, 0)];
}

export function hugeAnswer(adapter: Adapter): Promise<Reading[]> {
  return onRedis(adapter, async (subject) => {
    const key = { 'idempotency-key': 'export' };
    const before = await subject.gauges();
    const response = await responseTo(subject.open(STREAM_BYTES, key).end('{}'));
    await sleep(2000);
    const stalled = await subject.gauges();
    const bytes = await bytesIn(response);
    const retry = await subject.post(STREAM_BYTES, '{}', key);
    const after = await subject.gauges();
    return [
      { what: 'MiB made while the client read nothing', value: stalled.streamedBytes / MIB, most: IN_TRANSIT_MIB },
      exactly('bytes received', bytes, STREAM_BYTES),
      { what: 'resident memory growth, MiB', value: (after.peakBytes - before.peakBytes) / MIB, most: 128 },
      exactly('status of the retry', retry.status, 410),
      exactly('runs', after.runs, 1),
    ];
  });
}

/** Sends up to `mostMib` of a body that never ends, and stops at the answer. */
async function upload(subject: Subject, mostMib: number, declared: { 'content-length'?: number }): Promise<number> {
  const outgoing = subject.open(1, { 'content-type': 'application/octet-stream', ...declared });
  let answered = false;
  const response = responseTo(outgoing).finally(() => {
    answered = true;
  });
  outgoing.on('error', () => {}).flushHeaders();
  for (let sent = 0; sent < 16 * mostMib && !answered; sent++) {
    if (!outgoing.write(Buffer.alloc(MIB / 16))) await Promise.race([response, once(outgoing, 'drain')]);
  }
  const { statusCode = 0 } = await response;
  outgoing.destroy();
  return statusCode;
}

export function pastLimits(adapter: Adapter): Promise<Reading[]> {
  return onRedis(adapter, async (subject) => [
    exactly('1 GiB declared, none sent: status', await upload(subject, 0, { 'content-length': STREAM_BYTES }), 413),
    exactly('endless body, 1 MiB past the limit: status', await upload(subject, MAX_REQUEST_MIB + 1, {}), 413),
    exactly(
      '256-character key: status',
      (await subject.post(1, '{}', { 'idempotency-key': 'k'.repeat(256) })).status,
      400,
    ),
    exactly('runs', (await subject.gauges()).runs, 0),
    exactly('the next request: status', (await subject.post(1)).status, 200),
  ]);
}
