import { IdempotencyError } from '../errors.js';
import { completed, type Event, type Outcome, type Point, type State } from '../machine.js';
import { chain, ignore, isPending, type Maybe, rescue, settle } from '../maybe.js';
import { type Call, IN_PROGRESS, type Refusal, type Replay, verdictOn } from './call.js';
import { heartbeatId } from './claim.js';
import type { Engine } from './engine.js';
import { type Link, read } from './link.js';
import type { OpenTransaction } from './open-transaction.js';
import { RENEWALS_PER_LEASE, type Renewable } from './renewals.js';
import type { Sighting, Writer } from './writer.js';

/** How long a key is held for work that nobody awaits any more. */
export const ABANDON_AFTER_MS = 600_000;

/** The right to run one call, from its claim until its result is stored or its key is released. */
export class Lease implements Renewable {
  readonly kind = 'run';
  readonly engine: Engine;
  readonly link: Link;
  readonly call: Call;
  readonly writer: Writer;
  /** The record as its owner knows it, with any recovery points that the store has yet to take. */
  held: State;
  /** The same claim in the fallback store, which keeps this process right if the store then goes down. */
  shadow: Lease | undefined = undefined;
  slot = -1;
  transaction: OpenTransaction | undefined = undefined;
  renewing: Promise<unknown> | undefined = undefined;
  lost = false;
  /** The work is over, though its last write may not be. */
  settled = false;
  #finished = false;
  #unconfirmed = 0;
  #runningPoints = 0;
  #afterPoints: (() => void) | undefined = undefined;
  #controller: AbortController | undefined = undefined;

  constructor(engine: Engine, link: Link, call: Call, writer: Writer) {
    this.engine = engine;
    this.link = link;
    this.call = call;
    this.writer = writer;
    this.held = (writer.own as Sighting).state;
    engine.backlog.enter();
    engine.renewals.add(this, call.terms.leaseMs);
  }

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    return this.#controller.signal;
  }

  /** Also after the work has failed, for a point that is still running and has others inside it. */
  get takesPoints(): boolean {
    return !this.settled || this.#afterPoints !== undefined;
  }

  renew(): void {
    // Cut off from the store for a whole lease, the owner must assume that someone else has taken over.
    if (++this.#unconfirmed >= RENEWALS_PER_LEASE) this.#abort();
    if (this.renewing) return;
    const confirm = (): void => {
      this.#unconfirmed = 0;
    };
    const renewal = rescue(() => chain(this.transaction ? this.#beat() : this.#rewrite(), confirm), ignore);
    if (!isPending(renewal)) return;
    this.renewing = renewal.then(() => {
      this.renewing = undefined;
    });
  }

  /** Records a recovery point. If the store is down, the point goes out with the next write that succeeds. */
  record(point: Point): Maybe<unknown> {
    this.hold(point);
    return rescue(() => this.#rewrite(), ignore);
  }

  hold(point: Point): void {
    this.held = { ...this.held, points: [...this.held.points, point] };
    this.shadow?.hold(point);
  }

  /** Runs a recovery point. Should the work fail meanwhile, the key is freed only once the point has ended. */
  async holdDuring<T>(point: () => Promise<T>): Promise<T> {
    this.#runningPoints++;
    try {
      return await point();
    } finally {
      if (--this.#runningPoints === 0) this.#afterPoints?.();
    }
  }

  /**
   * Stores the result; never throws. It gives `undefined` when the caller may hand that result out. An owner that
   * lost its lease gets the record's answer instead, so that a key has one answer.
   */
  complete(plainResult: string): Maybe<Replay | Refusal | undefined> {
    return this.completeSealed(this.engine.sealer.seal(this.call.id, plainResult));
  }

  completeSealed(result: string): Maybe<Replay | Refusal | undefined> {
    const { engine, held } = this;
    const event: Event = { type: 'complete', held, result };
    const since = engine.cache ? performance.now() : 0;
    this.settled = true;
    const stored = (outcome: Outcome): Replay | Refusal | undefined => {
      if (outcome === 'lost') {
        this.lose();
        this.#finish();
        return this.answerOfRecord();
      }
      this.succeeded(result, since);
      return undefined;
    };
    const keepTrying = (): undefined => {
      engine.unsaved.set(this.call.id, completed(held.fingerprint, held.number, result));
      this.#persist(event).then(() => engine.unsaved.delete(this.call.id));
      this.#closeShadow(result);
      engine.waitingRooms.wake(this.call);
      return undefined;
    };
    return settle(() => this.writer.drive(event, this.link.send, this.writer.own), stored, keepTrying);
  }

  /** The result is in the store. `since` is a time from before it was written. */
  succeeded(result: string, since: number): void {
    const { engine, writer } = this;
    if (writer.own && this.link === engine.link) engine.cache?.fill(this.call.id, writer.own, since);
    this.#closeShadow(result);
    this.#finish();
  }

  /** Frees the key for a retry; never throws. */
  release(): Maybe<void> {
    this.settled = true;
    if (this.#runningPoints === 0) return this.#free();
    const free = (): void => {
      clearTimeout(timer);
      this.#afterPoints = undefined;
      this.#free();
    };
    const timer = setTimeout(free, ABANDON_AFTER_MS).unref();
    this.#afterPoints = free;
  }

  /** Stops renewing for work that has gone quiet. Should it still finish in time, its result counts. */
  abandon(): void {
    this.shadow?.abandon();
    this.shadow = undefined;
    this.#abort();
    this.#finish();
  }

  lose(): void {
    if (this.lost) return;
    this.lost = true;
    this.engine.telemetry.count('leaseLost');
    this.engine.renewals.remove(this, this.call.terms.leaseMs);
    this.#abort();
  }

  answerOfRecord(): Replay | Refusal {
    return this.writer.found ? verdictOn(this.writer.found.state, this.call) : IN_PROGRESS;
  }

  #free(): Maybe<void> {
    const event: Event = { type: 'release', held: this.held };
    this.writer.ended = true;
    this.#closeShadow();
    return rescue(
      () => chain(this.#drive(event), () => this.#finish()),
      () => void this.#persist(event),
    );
  }

  #drive(event: Event): Maybe<void> {
    return chain(this.writer.drive(event, this.link.send, this.writer.own), (outcome: Outcome) => {
      // Once released, the record is rightly someone else's.
      if (outcome === 'lost' && (event.type === 'complete' || !this.writer.ended)) this.lose();
    });
  }

  #rewrite(): Maybe<void> {
    return this.#drive({ type: 'renew', held: this.held, leaseMs: this.call.terms.leaseMs });
  }

  /** A REPEATABLE READ transaction can't write a row that changed since it began, so this renews beside the record. */
  async #beat(): Promise<void> {
    const { link, writer, call } = this;
    const [record] = await Promise.all([
      read(link.send, call.id),
      link.overwrite(heartbeatId(call.id, writer.owner), '', call.terms.leaseMs),
    ]);
    if (writer.ended) return;
    if (record && !record.version.startsWith(writer.owner)) this.lose();
    // No heartbeat can speak for a record that has expired.
    else if (!record || record.remainingMs < call.terms.leaseMs / 2) await this.#rewrite();
  }

  async #persist(event: Event): Promise<void> {
    const { leaseMs, ttlMs } = this.call.terms;
    await this.engine.backlog.persist(() => this.#drive(event), leaseMs, leaseMs + ttlMs);
    this.#finish();
  }

  #closeShadow(result?: string): void {
    if (result === undefined) this.shadow?.release();
    else this.shadow?.completeSealed(result);
    this.shadow = undefined;
  }

  #abort(): void {
    if (this.settled) return;
    this.#controller ??= new AbortController();
    this.#controller.abort(leaseLost());
  }

  #finish(): void {
    if (this.#finished) return;
    this.#finished = true;
    this.writer.ended = true;
    this.#closeShadow();
    this.engine.renewals.remove(this, this.call.terms.leaseMs);
    this.engine.waitingRooms.wake(this.call);
    this.engine.backlog.leave();
  }
}

export function leaseLost(): IdempotencyError {
  return new IdempotencyError(
    'in-progress',
    'This attempt has lost its lease. Retry with the same key for the result.',
  );
}
