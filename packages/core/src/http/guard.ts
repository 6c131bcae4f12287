import type { Call, Refusal, Replay, Verdict } from '../engine/call.js';
import { type Engine, engineOf } from '../engine/engine.js';
import { IdempotencyError, setupError } from '../errors.js';
import { type Answer, decodeAnswer } from '../format/answers.js';
import { SHARED, scopeText } from '../format/identity.js';
import { chain, type Maybe, rescue } from '../maybe.js';
import { resolveTerms } from '../options.js';
import { optionChecker } from '../rules.js';
import { Report } from '../telemetry.js';
import { admitWithToken } from '../tokens.js';
import { TOKEN_FIELD } from './content.js';
import { Exchange, type Policy } from './exchange.js';
import { callFor, contentKey, headerKey, type KeyOption, TOKEN_HEADER } from './naming.js';
import { type HttpOptions, httpRules, isDefinite, type Problem, spendsToken } from './options.js';
import { problemFrom, problemOf, refusalFor } from './refusals.js';
import { type Snapshot, takeSnapshot } from './snapshot.js';
import type { RequestView } from './view.js';

/** What the adapter is to do: call the handler unprotected, send this answer, or call it within an exchange. */
export type Admission = { readonly kind: 'pass' } | { readonly kind: 'answer'; readonly answer: Answer } | Exchange;

const PASS: Admission = { kind: 'pass' };
const MAX_REQUEST_BYTES = 10 * 1_048_576;
/** The same order placed again later is a new order. */
const DERIVED_TTL_MS = 10_000;

/** The HTTP rules for one route's options. `Request` is whatever the framework hands to the user's functions. */
export class Guard<Request> {
  readonly maxRequestBytes: number;
  readonly #engine: Engine;
  readonly #options: HttpOptions<Request>;
  readonly #key: KeyOption<Request>;
  readonly #headers: readonly string[];
  readonly #methods: ReadonlySet<string>;
  readonly #policy: Policy;

  /** `owner` names the adapter's function in errors. */
  constructor(owner: string, idempotency: unknown, options: HttpOptions<Request>) {
    this.#engine = engineOf(owner, idempotency);
    optionChecker<HttpOptions<Request>>(owner, httpRules)(options);
    const { key = 'header', scope, replay } = options;
    if (key === 'derived' && scope === 'shared') {
      throw setupError(`${owner}: key: 'derived' needs a real "scope", or two callers' equal requests would be one.`);
    }
    if (replay !== undefined && key !== 'token') throw setupError(`${owner}: "replay" needs key: 'token'. Remove it.`);
    this.#options = options;
    this.#key = key;
    this.#headers = (options.headers ?? ['Idempotency-Key', 'X-Idempotency-Key']).map((name) => name.toLowerCase());
    this.#methods = new Set((options.methods ?? ['POST', 'PUT', 'PATCH']).map((method) => method.toUpperCase()));
    this.maxRequestBytes = options.maxRequestBytes ?? MAX_REQUEST_BYTES;
    const base = key === 'derived' ? { ...this.#engine.terms, ttlMs: DERIVED_TTL_MS } : this.#engine.terms;
    this.#policy = {
      terms: resolveTerms(base, options),
      replays: key !== 'token' || replay === true,
      choosesPart: options.fingerprint !== undefined,
      keeps: options.storeWhen ?? (key === 'token' ? spendsToken : isDefinite),
    };
  }

  covers(method: string): boolean {
    return this.#methods.has(method);
  }

  /** Whether `admit` will need this request's snapshot. */
  needsSnapshot(view: RequestView): boolean {
    if (!this.covers(view.method)) return false;
    return this.#key !== 'header' || this.#headers.some((name) => view.header(name) !== undefined);
  }

  /** Whether that snapshot will need the body. */
  needsBody(view: RequestView): boolean {
    return !this.#options.fingerprint || (this.#key === 'token' && view.header(TOKEN_HEADER) === undefined);
  }

  /** For a framework that changes the body before `admit`: take this first. */
  snapshot(request: Request, view: RequestView): Maybe<Snapshot> {
    return takeSnapshot(request, view, this.#options.fingerprint, this.needsBody(view), this.maxRequestBytes);
  }

  /**
   * Call after authentication. It throws only the app's own faults, which are for its error handler.
   * `outer` is the exchange of a guard that this request has passed already.
   */
  admit(request: Request, view: RequestView, taken?: Snapshot, outer?: Exchange): Maybe<Admission> {
    if (!this.covers(view.method)) return PASS;
    const report = new Report(this.#engine.telemetry);
    const admit = (): Maybe<Admission> => {
      const { scope } = this.#options;
      const sentKey = this.#key === 'header' ? headerKey(view, this.#headers) : '';
      if (sentKey === undefined) return this.#withoutKey(request, report);
      return chain(scope === 'shared' ? SHARED : chain(scope(request) as Maybe<unknown>, scopeText), (caller) =>
        chain(taken ?? this.snapshot(request, view), (snapshot) =>
          chain(sentKey || contentKey(this.#key, request, view, snapshot), (key) => {
            if (key === '') return this.#withoutKey(request, report);
            const parts = { scope: caller, key, fingerprint: snapshot.fingerprint, terms: this.#policy.terms };
            const call = callFor(this.#engine.namespace, this.#key, view, parts);
            if (outer?.id !== call.id) return this.#claim(request, report, call, key);
            outer.adopt(this.#policy, call);
            return PASS;
          }),
        ),
      );
    };
    return rescue(admit, (error) => ({ kind: 'answer', answer: this.refuse(request, error, report) }));
  }

  /** The answer for an error from `snapshot`. It rethrows the app's own faults. */
  refuse(request: Request, error: unknown, report: Report = new Report(this.#engine.telemetry)): Answer {
    report.threw(error);
    return this.#render(request, problemFrom(error));
  }

  #claim(request: Request, report: Report, call: Call, key: string): Maybe<Admission> {
    const engine = this.#engine;
    const policy = this.#policy;
    report.subject = call;
    const admitted = this.#key === 'token' ? admitWithToken(engine, call, key, policy.replays) : engine.admit(call);
    return chain(admitted, (verdict: Verdict): Admission => {
      if (verdict.kind !== 'run') return { kind: 'answer', answer: this.#answer(request, report, call, verdict) };
      return new Exchange(verdict, report, policy, (overruled) =>
        this.#answerInstead(request, report, call, overruled),
      );
    });
  }

  /** For an attempt that lost its lease. Its handler has answered, so it is too late for the app's error handler. */
  #answerInstead(request: Request, report: Report, call: Call, verdict: Replay | Refusal): Answer {
    const isSpent = verdict.kind === 'replay' && !this.#policy.replays;
    try {
      return this.#answer(request, report, call, isSpent ? { kind: 'refusal', code: 'token-used' } : verdict);
    } catch (error) {
      report.threw(error);
      return refusalFor(
        problemOf(error instanceof IdempotencyError ? error.code : 'invalid-setup'),
        request,
        undefined,
      );
    }
  }

  #answer(request: Request, report: Report, call: Call, verdict: Replay | Refusal): Answer {
    if (verdict.kind === 'refusal') {
      report.end('rejected', verdict.code);
      return this.#render(request, problemOf(verdict.code));
    }
    const answer = decodeAnswer(this.#engine.sealer.open(call.id, verdict.result));
    answer.headers['idempotent-replayed'] = 'true';
    report.end('replayed');
    return answer;
  }

  #withoutKey(request: Request, report: Report): Admission {
    if (this.#options.required === false) return PASS;
    const code = this.#key === 'token' ? 'token-missing' : 'key-missing';
    report.end('rejected', code);
    if (code === 'token-missing') this.#engine.telemetry.count('tokenRejected', code);
    const header = this.#options.headers?.[0] ?? 'Idempotency-Key';
    const detail = {
      header: `Send a unique key in the ${header} header, and the same key with each retry.`,
      token: `Get a one-time token, and send it in the X-Idempotency-Token header or the ${TOKEN_FIELD} field.`,
    }[String(this.#key)];
    const problem = problemOf(code, detail ?? 'The value that identifies this request is missing or empty. Send it.');
    return { kind: 'answer', answer: this.#render(request, problem) };
  }

  #render(request: Request, problem: Problem): Answer {
    return refusalFor(problem, request, this.#options.formatRefusal);
  }
}
