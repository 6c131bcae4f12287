import {
  type Counter,
  context,
  createNoopMeter,
  type Histogram,
  type Meter,
  type MeterProvider,
  metrics,
  type Span,
  SpanStatusCode,
  trace,
  type UpDownCounter,
} from '@opentelemetry/api';
import { type ErrorCode, IdempotencyError, statusFor } from './errors.js';
import { ignore, rescue } from './maybe.js';

/** `generated`: the work ran and made the answer. `failed`: it ran and failed, so a retry may run it again. */
export type RequestOutcome = 'generated' | 'replayed' | 'rejected' | 'failed';

/** What is known of a request. One that is refused early may lack any of these. */
export interface Subject {
  /** The record's id, which `inspect` and `forget` accept. */
  readonly id?: string | undefined;
  /** The call's `name`, or the method and path. */
  readonly name?: string | undefined;
  readonly key?: string | undefined;
  readonly scope?: string | undefined;
}

export interface IdempotencyEvent extends Subject {
  readonly outcome: RequestOutcome;
  /** Why it was rejected, unless by an error from elsewhere, such as the app's `scope`. */
  readonly code: ErrorCode | undefined;
  /** `attempt.number`, if the work ran. */
  readonly attempt: number | undefined;
  readonly durationMs: number;
  /** The cause of a failure, of `store-unavailable`, or of a result not being kept. */
  readonly error: unknown;
}

const COUNTERS = {
  generated: ['requests.generated', 'Requests whose work ran and made the answer'],
  replayed: ['requests.replayed', 'Requests answered with a stored result'],
  rejected: ['requests.rejected', 'Requests refused'],
  failed: ['requests.failed', 'Requests whose work ran and failed'],
  tokenGenerated: ['tokens.generated', 'Tokens issued'],
  tokenValidated: ['tokens.validated', 'Tokens accepted for spending'],
  tokenRejected: ['tokens.rejected', 'Tokens refused'],
  takeover: ['takeovers', 'Lapsed leases taken over'],
  leaseLost: ['leases.lost', 'Owners that found their lease taken'],
  storeError: ['store.errors', 'Store operations that failed or timed out'],
} as const;

type CounterName = keyof typeof COUNTERS;

interface Instruments {
  readonly counters: Record<CounterName, Counter>;
  readonly inFlight: UpDownCounter;
  readonly storeDuration: Histogram;
}

function createInstruments(meter: Meter): Instruments {
  const counters = Object.entries(COUNTERS).map(([counter, [name, description]]) => [
    counter,
    meter.createCounter(`idempotency.${name}`, { description }),
  ]);
  return {
    counters: Object.fromEntries(counters),
    inFlight: meter.createUpDownCounter('idempotency.requests.in_flight', { description: 'Work running now' }),
    storeDuration: meter.createHistogram('idempotency.store.duration', {
      description: 'Time of one round trip to the store',
      unit: 's',
      advice: { explicitBucketBoundaries: [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5] },
    }),
  };
}

const tracer = trace.getTracer('onceward');

export class Telemetry {
  readonly onEvent: ((event: IdempotencyEvent) => unknown) | undefined;
  readonly #given: MeterProvider | undefined;
  #provider: MeterProvider | undefined;
  #instruments: Instruments | undefined;

  constructor(meterProvider: MeterProvider | undefined, onEvent: Telemetry['onEvent']) {
    this.#given = meterProvider;
    this.onEvent = onEvent;
  }

  /** Looked up on each use: an instrument made before the SDK is registered would stay a no-op for good. */
  get instruments(): Instruments | undefined {
    const provider = this.#given ?? metrics.getMeterProvider();
    if (provider !== this.#provider) {
      const meter = provider.getMeter('onceward');
      this.#provider = provider;
      this.#instruments = meter === createNoopMeter() ? undefined : createInstruments(meter);
    }
    return this.#instruments;
  }

  count(counter: CounterName, reason?: ErrorCode): void {
    this.instruments?.counters[counter].add(1, reason && { 'idempotency.reason': reason });
  }
}

/** One request's counter, span and event. Only its first outcome counts. */
export class Report {
  subject: Subject | undefined = undefined;
  error: unknown = undefined;
  readonly #telemetry: Telemetry;
  readonly #span: Span = tracer.startSpan('idempotency');
  readonly #startedAt: number;
  #attempt: number | undefined = undefined;
  #inFlight: UpDownCounter | undefined = undefined;
  #ended = false;

  constructor(telemetry: Telemetry) {
    this.#telemetry = telemetry;
    this.#startedAt = telemetry.onEvent ? performance.now() : 0;
  }

  running(attempt: number): void {
    this.#attempt = attempt;
    this.#inFlight = this.#telemetry.instruments?.inFlight;
    this.#inFlight?.add(1);
  }

  /** Calls `work` so that its own spans fall under this request's. */
  within<Argument, T>(work: (argument: Argument) => T, argument: Argument): T {
    if (!this.#span.isRecording()) return work(argument);
    return context.with(trace.setSpan(context.active(), this.#span), work, undefined, argument);
  }

  /** Ends the report with whatever was thrown: by the work if that had started, or else as a refusal. */
  threw(error: unknown): void {
    this.error = error;
    if (this.#attempt !== undefined) this.end('failed');
    else this.end('rejected', error instanceof IdempotencyError ? error.code : undefined);
  }

  end(outcome: RequestOutcome, code?: ErrorCode): void {
    if (this.#ended) return;
    this.#ended = true;
    this.#inFlight?.add(-1);
    this.#telemetry.count(outcome, code);
    const attempt = this.#attempt;
    if (this.#span.isRecording()) {
      this.#span.setAttribute('idempotency.outcome', outcome);
      if (code) this.#span.setAttribute('idempotency.reason', code);
      if (attempt) this.#span.setAttribute('idempotency.attempt', attempt);
      if (code ? statusFor(code) >= 500 : outcome === 'failed') this.#span.setStatus({ code: SpanStatusCode.ERROR });
      this.#span.end();
    }
    const { onEvent } = this.#telemetry;
    if (!onEvent) return;
    const { id, name, key, scope } = this.subject ?? {};
    const durationMs = performance.now() - this.#startedAt;
    const event = { outcome, code, id, name, key, scope: scope || undefined, attempt, durationMs, error: this.error };
    rescue(() => onEvent(event), ignore);
  }
}
