// The three ways to run work outside HTTP: `run`, `transact` and `join`.
import { type Attempt, RunningAttempt } from './engine/attempt.js';
import type { Call, Refusal, Replay } from './engine/call.js';
import { claim } from './engine/claim.js';
import type { Engine } from './engine/engine.js';
import type { Lease } from './engine/lease.js';
import { commit, fitFor, transactionsOf } from './engine/transaction.js';
import { type Sighting, Writer } from './engine/writer.js';
import { IdempotencyError, setupError, storeFailure } from './errors.js';
import { fingerprint } from './format/fingerprint.js';
import { Kind, keyText, recordId, SHARED, scopeText } from './format/identity.js';
import { decodeValue, encodeValue } from './format/values.js';
import { chain, isPending, type Maybe, rescue } from './maybe.js';
import { resolveTerms, type TermOptions, termRules } from './options.js';
import { optionChecker, rule } from './rules.js';
import type { Apply } from './store/contract.js';
import { Report } from './telemetry.js';

export interface CallOptions extends TermOptions {
  /** Keeps one operation's keys apart from another's. */
  name: string;
  /** What a retry repeats, such as a message id. */
  key: string | number | bigint;
  /** Plain data. The same key with another payload is a `mismatch`. */
  payload?: unknown;
  /** Keeps one caller's keys apart from another's. */
  scope?: string | number | bigint;
}

const checkCall = optionChecker<CallOptions>('idempotency', {
  name: rule.required(rule.text),
  key: rule.anything,
  payload: rule.anything,
  scope: rule.anything,
  ...termRules,
});

/** A `scope` that is present but undefined is a caller whose id went missing, not a wish to share keys. */
export function scopeIn(options: { scope?: unknown }): string {
  return !('scope' in options) || options.scope === 'shared' ? SHARED : scopeText(options.scope);
}

function describe(engine: Engine, report: Report, options: CallOptions, transactional: boolean): Call {
  const key = typeof options === 'object' && options !== null ? keyText(options.key) : '';
  checkCall(options);
  const { name } = options;
  const scope = scopeIn(options);
  const terms = resolveTerms(engine.terms, options);
  const call: Call = {
    id: recordId(engine.namespace, Kind.call, scope, name, key),
    name,
    key,
    scope,
    fingerprint: fingerprint(options.payload),
    // The outcome of a transaction is never unknown: without its record, it did not commit.
    terms: transactional ? { ...terms, afterCrash: options.afterCrash ?? 'retry' } : terms,
    needsStore: transactional,
    derived: false,
    caller: undefined,
  };
  report.subject = call;
  return call;
}

function answer<T>(engine: Engine, report: Report, call: Call, verdict: Replay | Refusal): T {
  if (verdict.kind === 'refusal') {
    report.end('rejected', verdict.code);
    throw new IdempotencyError(verdict.code);
  }
  const value = decodeValue(engine.sealer.open(call.id, verdict.result));
  report.end('replayed');
  return value as T;
}

function encode(report: Report, call: Call, value: unknown): string {
  return encodeValue(value, call.terms.maxResultBytes, (reason) => {
    report.error = reason;
  });
}

function begin(report: Report, call: Call, number: number, lease?: Lease): Attempt {
  report.running(number);
  return new RunningAttempt(call, number, lease);
}

export async function run<T>(engine: Engine, options: CallOptions, work: (attempt: Attempt) => Maybe<T>): Promise<T> {
  const report = new Report(engine.telemetry);
  try {
    const call = describe(engine, report, options, false);
    if (typeof work !== 'function') throw setupError('idempotency.run: the work must be a function.');
    const admitted = engine.admit(call);
    const verdict = isPending(admitted) ? await admitted : admitted;
    if (verdict.kind !== 'run') return answer(engine, report, call, verdict);

    let value: T;
    try {
      value = await report.within(work, begin(report, call, verdict.held.number, verdict));
    } catch (error) {
      await verdict.release();
      throw error;
    }
    const completing = verdict.complete(encode(report, call, value));
    const overruled = isPending(completing) ? await completing : completing;
    if (overruled) return answer(engine, report, call, overruled);
    report.end('generated');
    return value;
  } catch (error) {
    report.threw(error);
    throw error;
  }
}

export async function transact<T>(
  engine: Engine,
  options: CallOptions,
  work: (tx: unknown, attempt: Attempt) => Maybe<T>,
): Promise<T> {
  const report = new Report(engine.telemetry);
  try {
    transactionsOf(engine.link.store, work);
    const call = describe(engine, report, options, true);
    const lease = await engine.admit(call);
    if (lease.kind !== 'run') return answer(engine, report, call, lease);

    const attempt = begin(report, call, lease.held.number, lease);
    let result = '';
    let since = 0;
    try {
      const value = await commit(
        lease,
        (tx) => report.within((handle) => work(handle, attempt), tx),
        (made) => {
          result = engine.sealer.seal(call.id, encode(report, call, made));
          since = performance.now();
          return { type: 'complete', held: lease.held, result };
        },
      );
      lease.settled = true;
      lease.succeeded(result, since);
      report.end('generated');
      return value;
    } catch (error) {
      await lease.release();
      if (lease.lost) return answer(engine, report, call, lease.answerOfRecord());
      throw error;
    }
  } catch (error) {
    report.threw(error);
    throw error;
  }
}

/** The claim is part of the user's transaction too, so it needs no lease and no second connection. */
export function join<T>(
  engine: Engine,
  tx: unknown,
  options: CallOptions,
  work: (attempt: Attempt) => Maybe<T>,
): Maybe<T> {
  const report = new Report(engine.telemetry);
  const joined = (): Maybe<T> => {
    engine.assertOpen();
    const transactions = transactionsOf(engine.link.store, work);
    const call = describe(engine, report, options, true);
    if (options.waitMs)
      throw setupError('idempotency.join: "waitMs" would wait with your transaction open. Remove it.');
    const writer = new Writer(call.id);

    const runAndRecord = (apply: Apply): Maybe<T> => {
      const held = (writer.own as Sighting).state;
      return chain(fitFor(transactions, report.within(work, begin(report, call, held.number))), (value) => {
        const result = engine.sealer.seal(call.id, encode(report, call, value));
        return chain(writer.drive({ type: 'complete', held, result }, apply, writer.own), (outcome) => {
          if (outcome !== 'done') throw storeFailure('the transaction ended before the record was written');
          report.end('generated');
          return value;
        });
      });
    };
    const body = (apply: Apply): Maybe<T> =>
      chain(claim(engine, engine.link, call, writer, apply), (verdict) =>
        verdict ? answer<T>(engine, report, call, verdict) : runAndRecord(apply),
      );
    const joining = transactions.join(tx, body, engine.link.timeoutMs);
    if (!isPending(joining)) return joining;
    engine.backlog.enter();
    return joining.finally(() => engine.backlog.leave());
  };
  return rescue(joined, (error): Maybe<never> => {
    report.threw(error);
    if (engine.link.store.transactions?.synchronous === false) return Promise.reject(error);
    throw error;
  });
}
