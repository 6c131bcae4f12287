import type { Call, Refusal, Replay, Verdict } from '../engine/call.js';
import { type Engine, engineOf } from '../engine/engine.js';
import { type ErrorCode, hasCode, IdempotencyError, setupError } from '../errors.js';
import { type Answer, decodeAnswer } from '../format/answers.js';
import { Kind, keyText, recordId, routeName, SHARED, scopeText } from '../format/identity.js';
import { chain, type Maybe, rescue } from '../maybe.js';
import { DEFAULT_TERMS, resolveTerms } from '../options.js';
import { optionChecker } from '../rules.js';
import { Report } from '../telemetry.js';
import { admitWithToken, spentId } from '../tokens.js';
import { Exchange, type Policy } from './exchange.js';
import { headerKey } from './keys.js';
import { type HttpOptions, httpRules, isDefinite, type Problem } from './options.js';
import { problemFrom, problemOf, refusalFor } from './refusals.js';
import { type Snapshot, takeSnapshot } from './snapshot.js';
import { type RequestView, splitUrl } from './view.js';

/** What the adapter is to do: call the handler unprotected, send this answer, or call it within an exchange. */
export type Admission = { readonly kind: 'pass' } | { readonly kind: 'answer'; readonly answer: Answer } | Exchange;

const PASS: Admission = { kind: 'pass' };
const TOKEN_HEADER = 'x-idempotency-token';
/** The same order placed again later is a new order. */
const DERIVED_TTL_MS = 10_000;

/** The HTTP rules for one route's options. `Request` is whatever the framework hands to the user's functions. */
export class Guard<Request> {
  readonly maxRequestBytes: number;
  readonly #engine: Engine;
  readonly #options: HttpOptions<Request>;
  readonly #key: NonNullable<HttpOptions<Request>['key']>;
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
    this.maxRequestBytes = options.maxRequestBytes ?? 10 * DEFAULT_TERMS.maxResultBytes;
    const base = key === 'derived' ? { ...this.#engine.terms, ttlMs: DERIVED_TTL_MS } : this.#engine.terms;
    this.#policy = {
      terms: resolveTerms(base, options),
      replays: key !== 'token' || replay === true,
      choosesPart: options.fingerprint !== undefined,
      keeps: options.storeWhen ?? isDefinite,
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
      if (sentKey === undefined) return this.#withoutKey(request, report, 'key-missing');
      return chain(scope === 'shared' ? SHARED : chain(scope(request) as Maybe<unknown>, scopeText), (caller) =>
        chain(taken ?? this.snapshot(request, view), (snapshot) =>
          chain(sentKey || this.#keyOf(request, view, snapshot), (key) => {
            if (key === '')
              return this.#withoutKey(request, report, this.#key === 'token' ? 'token-missing' : 'key-missing');
            const call = this.#describe(view, caller, key, snapshot.fingerprint);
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
    if (this.#key === 'token' && hasCode(error, 'token-invalid'))
      this.#engine.telemetry.count('tokenRejected', 'token-invalid');
    return this.#render(request, problemFrom(error));
  }

  /** Empty if the request has none. */
  #keyOf(request: Request, view: RequestView, snapshot: Snapshot): Maybe<string> {
    if (typeof this.#key === 'function') {
      return chain(this.#key(request) as Maybe<unknown>, (key) => {
        if (key !== undefined && key !== null && key !== '') return keyText(key);
        if (!view.isUnparsed()) return '';
        throw setupError(
          '"key" gave nothing, and the body has not been parsed yet. Put the body parser before Onceward.',
        );
      });
    }
    if (this.#key === 'derived') return snapshot.fingerprint;
    const [token = '', ...others] = new Set([view.header(TOKEN_HEADER) ?? [], snapshot.formToken || []].flat());
    if (typeof token !== 'string' || others.length > 0) throw new IdempotencyError('token-invalid');
    return token.trim();
  }

  #describe(view: RequestView, scope: string, key: string, fingerprint: string): Call {
    const engine = this.#engine;
    const [path] = splitUrl(view.url);
    const mode = this.#key;
    let id: string;
    if (mode === 'token') id = spentId(engine, scope || 'shared', key);
    else if (typeof mode === 'string') id = recordId(engine.namespace, Kind[mode], scope, '', key);
    else id = recordId(engine.namespace, Kind.business, scope, routeName(view.method, path), key);
    return {
      id,
      name: `${view.method} ${path}`,
      // A token that is not spent is a credential, so it stays out of logs.
      key: mode === 'token' ? id : key,
      scope: mode === 'token' ? scope || 'shared' : scope,
      fingerprint,
      terms: this.#policy.terms,
      needsStore: mode === 'token',
      derived: mode === 'derived',
      gone: () => view.hasHungUp(),
    };
  }

  #claim(request: Request, report: Report, call: Call, key: string): Maybe<Admission> {
    const engine = this.#engine;
    report.subject = call;
    const admitted =
      this.#key === 'token' ? admitWithToken(engine, call, key, this.#policy.replays) : engine.admit(call);
    return chain(admitted, (verdict: Verdict): Admission => {
      const answerFor = (given: Replay | Refusal): Answer => this.#answer(request, report, call, given);
      if (verdict.kind !== 'run') return { kind: 'answer', answer: answerFor(verdict) };
      // By then the handler has answered, and it is too late for the app's error handler.
      const lateAnswerFor = (given: Replay | Refusal): Answer =>
        rescue(
          () =>
            answerFor(
              given.kind === 'replay' && !this.#policy.replays ? { kind: 'refusal', code: 'token-used' } : given,
            ),
          (error) => {
            report.threw(error);
            return refusalFor(
              problemOf(error instanceof IdempotencyError ? error.code : 'invalid-setup'),
              request,
              undefined,
            );
          },
        ) as Answer;
      return new Exchange(verdict, report, this.#policy, lateAnswerFor);
    });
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

  #withoutKey(request: Request, report: Report, code: ErrorCode): Admission {
    if (this.#options.required === false) return PASS;
    report.end('rejected', code);
    if (code === 'token-missing') this.#engine.telemetry.count('tokenRejected', code);
    const detail =
      this.#key === 'header'
        ? `Send a unique key in the ${this.#options.headers?.[0] ?? 'Idempotency-Key'} header, and the same key with each retry.`
        : undefined;
    return { kind: 'answer', answer: this.#render(request, problemOf(code, detail)) };
  }

  #render(request: Request, problem: Problem): Answer {
    return refusalFor(problem, request, this.#options.formatRefusal);
  }
}
