import { AsyncResource, executionAsyncId, executionAsyncResource } from 'node:async_hooks';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { type Attempt, RunningAttempt } from '../engine/attempt.js';
import type { Call, Refusal, Replay } from '../engine/call.js';
import { ABANDON_AFTER_MS, type Lease } from '../engine/lease.js';
import { setupError } from '../errors.js';
import { type Answer, encodeAnswer } from '../format/answers.js';
import { exceeds, notKept } from '../format/values.js';
import { chain, ignore, type Maybe } from '../maybe.js';
import type { Terms } from '../options.js';
import type { Report } from '../telemetry.js';

/** What a route does with its handler's answer. */
export interface Policy {
  readonly terms: Terms;
  /** A token that is not replayed has no use for the answer. */
  readonly replays: boolean;
  /** Whether the route has a `fingerprint` function. */
  readonly choosesPart: boolean;
  keeps(status: number): boolean;
}

/** The handler's answer. `body` is absent if it outgrew `maxResultBytes`, or was cut short by a hang-up. */
export interface Made extends Omit<Answer, 'body'> {
  readonly body: string | Buffer | undefined;
}

/** One request whose handler runs: it turns what the adapter sees into a stored result or a freed key. */
export class Exchange {
  readonly kind = 'run';
  readonly attempt: Attempt;
  readonly id: string;
  /** An answer has gone out that was not the handler's last word. The key is held for the one that is. */
  overtaken = false;
  abandoned = false;
  #policy: Policy;
  readonly #lease: Lease;
  readonly #report: Report;
  readonly #answerFor: (verdict: Replay | Refusal) => Answer;
  readonly #admittedIn = executionAsyncId();
  readonly #firstAsyncId = new AsyncResource('onceward').asyncId();
  #handlers = 0;
  #handlerFailed = false;
  #timedOut = false;
  #succeededWith: number | undefined = undefined;
  #over = false;
  #timer: NodeJS.Timeout | undefined = undefined;

  constructor(lease: Lease, report: Report, policy: Policy, answerFor: (verdict: Replay | Refusal) => Answer) {
    this.#lease = lease;
    this.#report = report;
    this.#policy = policy;
    this.#answerFor = answerFor;
    this.id = lease.call.id;
    this.attempt = new RunningAttempt(lease.call, lease.held.number, lease);
    report.running(lease.held.number);
  }

  get maxResultBytes(): number {
    return this.#policy.terms.maxResultBytes;
  }

  keeps(status: number): boolean {
    try {
      return this.#policy.keeps(status);
    } catch (error) {
      // A `storeWhen` that throws must not free the key of work that may have succeeded.
      this.#report.error ??= error;
      return true;
    }
  }

  /**
   * A route's own guard, behind an app-wide one that has claimed the same key, decides what is kept and how long.
   * It comes too late to shape the claim, and must not seem to.
   */
  adopt(policy: Policy, { fingerprint }: Call): void {
    const claimed = this.#lease.call;
    const differing =
      (['leaseMs', 'waitMs', 'afterCrash'] as const).find((name) => policy.terms[name] !== claimed.terms[name]) ??
      (fingerprint !== claimed.fingerprint && policy.choosesPart && 'fingerprint');
    if (differing) {
      throw setupError(
        `"${differing}" differs between this route and the app-wide guard, which has claimed its key already. ` +
          'Add the route ahead of the app-wide guard, or give both the same value.',
      );
    }
    this.#policy = policy;
    this.#lease.held = { ...this.#lease.held, keepMs: policy.terms.ttlMs };
  }

  /**
   * Call with the whole answer, and hold back its last byte until this resolves. If it gives an answer, this attempt
   * has lost its lease, and that answer goes out instead.
   */
  finish(made: Made): Promise<Answer | undefined> {
    // Never at once: the answers of one turn are then all stored before the first is written. See `endOfTurn`.
    return Promise.resolve(this.#judge(made));
  }

  #judge(made: Made): Maybe<Answer | undefined> {
    if (this.#over) return undefined;
    if (this.keeps(made.status)) return this.#complete(this.#encode(made));
    if (this.#succeededWith) return this.#complete(notKept(this.#succeededWith));
    if (this.overtaken) return this.#release();
    this.#timedOut ||= this.#comesFromEarlierTimer(made.status);
    const decide = (): Maybe<undefined> => {
      if (this.#handlerFailed || (this.#handlers === 0 && !this.#timedOut)) return this.#release();
      this.overtaken = true;
      this.hungUp();
      return undefined;
    };
    // A handler that gave this answer itself returns within the turn.
    return this.#handlers > 0 ? nextTurn().then(decide) : decide();
  }

  /** The handler failed, and there will be no answer to judge by. */
  fail(error: unknown): Maybe<undefined> {
    this.#report.error ??= error;
    return this.#release();
  }

  /** The handler has done its work and chosen `status`. If its answer then can't be sent, the key stays taken. */
  succeeded(status: number): void {
    if (!this.#handlerFailed && this.keeps(status)) this.#succeededWith ??= status;
  }

  /** The handler has ended after a timeout, and the framework has dropped its answer. */
  answerDropped(): Maybe<unknown> {
    return this.#complete(notKept());
  }

  /** The framework says that the answer to come is a timeout. */
  timedOut(): void {
    this.#timedOut = true;
  }

  /** With `handlerEnded`, brackets a handler's promise. */
  handlerStarted(): void {
    this.#handlers++;
  }

  handlerEnded(): void {
    if (--this.#handlers > 0 || !this.overtaken) return;
    // After a timeout, a handler that ends in silence has done its work. Otherwise the failure was its own answer.
    nextTurn().then(() => (this.#timedOut && !this.#handlerFailed ? this.#complete(notKept()) : this.#release()));
  }

  /** The app's error handler usually answers next, and that answer's status decides. */
  handlerThrew(error: unknown): void {
    this.#report.error ??= error;
    this.#handlerFailed = true;
  }

  /** Nobody is listening any more. The handler goes on, but not for ever. */
  hungUp(): void {
    if (this.#over) return;
    this.#timer ??= setTimeout(() => {
      // After a timeout, a handler that can't be seen to end has most likely done its work in silence.
      if (this.#timedOut && this.#handlers === 0) return void this.#complete(notKept());
      this.abandoned = true;
      this.#lease.abandon();
      this.#report.threw(new Error('The connection was gone, and the handler had not answered after 10 minutes.'));
    }, ABANDON_AFTER_MS).unref();
  }

  /** A timer that is older than this attempt is not the handler's: it is a timeout that middleware set. */
  #comesFromEarlierTimer(status: number): boolean {
    if (status !== 503 && status !== 504 && status !== 408) return false;
    const current = executionAsyncId();
    const isEarlier = current > 0 && current < this.#firstAsyncId && current !== this.#admittedIn;
    return isEarlier && executionAsyncResource().constructor?.name === 'Timeout';
  }

  #encode(made: Made): string {
    const { status, body } = made;
    if (!this.#policy.replays) return notKept(status);
    const limit = this.maxResultBytes;
    if (body !== undefined && !(typeof body === 'string' ? exceeds(body, limit) : body.length > limit)) {
      return encodeAnswer(made as Answer);
    }
    this.#report.error ??= new RangeError(`The answer was cut short, or is larger than maxResultBytes (${limit}).`);
    return notKept(status);
  }

  #complete(result: string): Maybe<Answer | undefined> {
    if (!this.#end()) return undefined;
    return chain(this.#lease.complete(result), (overruled) => {
      if (overruled) return this.#answerFor(overruled);
      this.#report.end('generated');
      return undefined;
    });
  }

  #release(): Maybe<undefined> {
    if (!this.#end()) return undefined;
    this.#report.end('failed');
    return chain(this.#lease.release(), ignore);
  }

  /** True the first time. */
  #end(): boolean {
    if (this.#over) return false;
    this.#over = true;
    if (this.#timer) clearTimeout(this.#timer);
    return true;
  }
}
