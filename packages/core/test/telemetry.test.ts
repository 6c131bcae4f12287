import { memoryStore } from '@onceward/store-memory';
import { context, metrics, SpanStatusCode, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { InMemorySpanExporter, SimpleSpanProcessor, TracerProvider } from '@opentelemetry/sdk-trace';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { instanceOn, locate, newCall, onStores, SHARED } from './support/backends.js';
import { answerOf, beginRun, failing, recordOf, watched } from './support/work.js';

class Reader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
}

/** `read` gives each series by its name and attributes, and a histogram as its count. */
function meters() {
  const reader = new Reader();
  async function read() {
    const { resourceMetrics } = await reader.collect();
    const series = resourceMetrics.scopeMetrics
      .flatMap((scope) => scope.metrics)
      .flatMap(({ descriptor, dataPoints }) =>
        dataPoints.map(({ attributes, value }) => [
          [descriptor.name, ...Object.entries(attributes).flat()].join(' '),
          value.count ?? value,
        ]),
      );
    return Object.fromEntries(series);
  }
  return { meterProvider: new MeterProvider({ readers: [reader] }), read };
}

describe('counters', () => {
  it('count each request once by its outcome, with no key or scope among their attributes', async () => {
    const { meterProvider, read } = meters();
    const store = watched(memoryStore());
    const [idempotency, call] = [instanceOn(store, { meterProvider }), newCall({ scope: 'ann' })];
    const run = (given, work = failing) => answerOf(idempotency.run(given, work));
    const running = await beginRun(idempotency, call);
    expect(await read()).toEqual({ 'idempotency.requests.in_flight': 1 });
    await run(call);
    await running.finish();
    for (const next of [call, call, { ...call, payload: 2 }, { ...call, key: '' }, newCall()]) await run(next);
    store.down = true;
    await run(call);
    expect(await read()).toEqual({
      'idempotency.requests.generated': 1,
      'idempotency.requests.replayed': 2,
      'idempotency.requests.failed': 1,
      'idempotency.requests.rejected idempotency.reason in-progress': 1,
      'idempotency.requests.rejected idempotency.reason mismatch': 1,
      'idempotency.requests.rejected idempotency.reason key-missing': 1,
      'idempotency.requests.rejected idempotency.reason store-unavailable': 1,
      'idempotency.requests.in_flight': 0,
      'idempotency.store.errors': 1,
    });
  });

  it('count tokens', async () => {
    const { meterProvider, read } = meters();
    const { tokens } = instanceOn(memoryStore(), { meterProvider });
    const token = await tokens.issue({ scope: 1 });
    await tokens.check(token, { scope: 1 });
    for (const spent of [token, token, 'forged']) await tokens.consume(spent, { scope: 1 });
    expect(await read()).toEqual({
      'idempotency.tokens.generated': 1,
      'idempotency.tokens.validated': 1,
      'idempotency.tokens.rejected idempotency.reason token-used': 1,
      'idempotency.tokens.rejected idempotency.reason token-invalid': 1,
    });
  });

  it('count a takeover and the lease that it ended', async () => {
    const [{ meterProvider, read }, store, call] = [meters(), memoryStore(), newCall()];
    const idempotency = instanceOn(store, { meterProvider });
    const first = await beginRun(idempotency, call);
    const record = await recordOf(store, call, failing);
    await record.write((await record.read()).data);
    await idempotency.run(call, () => 'second');
    await first.finish('first');
    expect(await read()).toMatchObject({ 'idempotency.takeovers': 1, 'idempotency.leases.lost': 1 });
  });

  it('reach a global provider that is registered after the first request', async () => {
    const [{ meterProvider, read }, idempotency, call] = [meters(), instanceOn(memoryStore()), newCall()];
    await idempotency.run(call, () => 1);
    metrics.setGlobalMeterProvider(meterProvider);
    onTestFinished(() => metrics.disable());
    await idempotency.run(call, failing);
    expect(await read()).toEqual({ 'idempotency.requests.replayed': 1 });
  });

  onStores(SHARED, (backend) => {
    it('time each round trip to the store', async () => {
      const { meterProvider, read } = meters();
      await backend.instance({ meterProvider }).run(newCall(), () => 1);
      expect(await read()).toMatchObject({ 'idempotency.store.duration': 2 });
    });
  });
});

it("makes one span for each request, under the caller's and over the work's", async () => {
  const idempotency = instanceOn(memoryStore());
  const exporter = new InMemorySpanExporter();
  trace.setGlobalTracerProvider(new TracerProvider({ spanProcessors: [new SimpleSpanProcessor({ exporter })] }));
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  onTestFinished(() => void [trace.disable(), context.disable()]);
  const [tracer, call] = [trace.getTracer('app'), newCall()];
  const job = await tracer.startActiveSpan('job', async (span) => {
    await idempotency.run(call, () => tracer.startSpan('work').end());
    for (const next of [call, { ...call, payload: 2 }, newCall()]) await answerOf(idempotency.run(next, failing));
    return span.spanContext().spanId;
  });
  const [work, ...spans] = exporter.getFinishedSpans();
  expect(work.parentSpanContext.spanId).toBe(spans[0].spanContext().spanId);
  expect(
    spans.map(({ parentSpanContext, attributes, status }) => [parentSpanContext.spanId, attributes, status.code]),
  ).toEqual([
    [job, { 'idempotency.outcome': 'generated', 'idempotency.attempt': 1 }, SpanStatusCode.UNSET],
    [job, { 'idempotency.outcome': 'replayed' }, SpanStatusCode.UNSET],
    [job, { 'idempotency.outcome': 'rejected', 'idempotency.reason': 'mismatch' }, SpanStatusCode.UNSET],
    [job, { 'idempotency.outcome': 'failed', 'idempotency.attempt': 1 }, SpanStatusCode.ERROR],
  ]);
});

describe('onEvent', () => {
  it('hears of each request once, with an id that finds its record', async () => {
    const [events, call] = [[], newCall({ scope: 'ann', maxResultBytes: 2 })];
    const idempotency = instanceOn(memoryStore(), { onEvent: (event) => events.push(event) });
    for (const work of [failing, () => 'too large', failing]) await answerOf(idempotency.run(call, work));
    const subject = { ...locate(call), scope: 'ann', durationMs: expect.any(Number) };
    expect(events).toMatchObject([
      { ...subject, outcome: 'failed', attempt: 1, error: { message: 'failed' } },
      { ...subject, outcome: 'generated', error: { message: expect.stringContaining('maxResultBytes') } },
      { ...subject, outcome: 'rejected', code: 'result-not-kept' },
    ]);
    expect(await idempotency.inspect({ id: events[0].id })).toMatchObject({ state: 'completed' });
  });

  it.each([failing, async () => failing()])('harms no request when it throws or rejects (%#)', async (listener) => {
    const [onEvent, call] = [vi.fn(listener), newCall()];
    const idempotency = instanceOn(memoryStore(), { onEvent });
    expect([await idempotency.run(call, () => 1), await idempotency.run(call, () => 2)]).toEqual([1, 1]);
    expect(onEvent).toHaveBeenCalledTimes(2);
  });
});
