import { IdempotencyError, setupError, storeFailure } from '../errors.js';
import { Sealer } from '../format/sealing.js';
import type { State } from '../machine.js';
import { chain, isPending, type Maybe, rescue } from '../maybe.js';
import { DEFAULT_TERMS, type IdempotencyOptions, resolveTerms, type Terms } from '../options.js';
import type { Store } from '../store/contract.js';
import { Telemetry } from '../telemetry.js';
import { Backlog } from './backlog.js';
import { Cache } from './cache.js';
import { type Call, type Refusal, type Replay, type Verdict, verdictOn } from './call.js';
import { claim } from './claim.js';
import { claimWithFallback } from './fallback.js';
import { Lease } from './lease.js';
import { Link } from './link.js';
import { Renewals } from './renewals.js';
import { WaitingRooms } from './waiting.js';
import { Writer } from './writer.js';

/** Decides who runs a call. Everything that users call, in HTTP or outside it, comes through `admit`. */
export class Engine {
  readonly namespace: string;
  readonly terms: Terms;
  readonly telemetry: Telemetry;
  readonly sealer: Sealer;
  readonly link: Link;
  readonly fallback: Link | undefined;
  readonly cache: Cache | undefined;
  readonly backlog = new Backlog();
  readonly renewals = new Renewals();
  readonly waitingRooms = new WaitingRooms((call) => this.#ask(call));
  /** Results that the store has yet to take. This process replays them meanwhile. */
  readonly unsaved = new Map<string, State>();
  readonly #stores: readonly (Store | undefined)[];
  #closed = false;

  constructor(options: IdempotencyOptions) {
    const { store, cache, fallback, storeTimeoutMs = 2000 } = options;
    if (store === cache || store === fallback || (cache && cache === fallback)) {
      throw setupError('createIdempotency: "store", "cache" and "fallback" must be different stores.');
    }
    this.namespace = options.namespace ?? 'default';
    this.terms = resolveTerms(DEFAULT_TERMS, options);
    this.telemetry = new Telemetry(options.meterProvider, options.onEvent);
    this.sealer = new Sealer(options.encryption);
    this.link = new Link(store, storeTimeoutMs, this.telemetry);
    this.fallback = fallback && new Link(fallback, storeTimeoutMs, this.telemetry);
    this.cache = cache && new Cache(cache, storeTimeoutMs, this.telemetry);
    this.#stores = [store, cache, fallback];
  }

  /** Throws only for the store's sake: `store-unavailable`, `record-unreadable` or `invalid-setup`. */
  admit(call: Call): Maybe<Verdict> {
    return call.terms.waitMs > 0 ? this.waitingRooms.enter(call) : this.#ask(call);
  }

  assertOpen(): void {
    if (this.#closed) throw storeFailure('this instance has been closed');
  }

  claimIn(link: Link, call: Call): Maybe<Verdict> {
    const writer = new Writer(call.id);
    const cache = link === this.link ? this.cache : undefined;
    const since = cache ? performance.now() : 0;
    const conclude = (answer: Replay | Refusal | undefined): Verdict => {
      if (cache && writer.found?.state.phase === 'completed') cache.fill(call.id, writer.found, since);
      return answer ?? new Lease(this, link, call, writer);
    };
    const answer = claim(this, link, call, writer);
    if (!isPending(answer)) return conclude(answer);
    // `close` waits for a claim under way, and so for the work that follows it.
    this.backlog.enter();
    const askedAt = performance.now();
    const succeed = (settled: Replay | Refusal | undefined): Verdict => {
      const verdict = conclude(settled);
      this.backlog.leave();
      return verdict;
    };
    const fail = (error: unknown): never => {
      this.backlog.leave();
      throw error;
    };
    return answer.then((settled) => {
      if (settled || performance.now() - askedAt < call.terms.leaseMs / 2) return succeed(settled);
      // The lease may have gone to another while the reply was on its way, or this process was frozen.
      return rescue(() => chain(claim(this, link, call, writer), succeed), fail);
    }, fail);
  }

  async close(timeoutMs: number): Promise<void> {
    this.#closed = true;
    const unfinished = await this.backlog.drain(timeoutMs);
    await Promise.all(this.#stores.map((store) => store?.close?.()));
    if (unfinished === 0) return;
    throw new IdempotencyError(
      'store-unavailable',
      `close: ${unfinished} request(s) were still running or unrecorded after ${timeoutMs} ms, and may run again.`,
    );
  }

  #ask(call: Call): Maybe<Verdict> {
    this.assertOpen();
    const unsaved = this.unsaved.size > 0 ? this.unsaved.get(call.id) : undefined;
    if (unsaved) return verdictOn(unsaved, call);
    if (!this.cache) return this.#claim(call);
    return chain(this.cache.lookUp(call.id), (copy) => {
      this.assertOpen();
      return copy?.phase === 'completed' ? verdictOn(copy, call) : this.#claim(call);
    });
  }

  #claim(call: Call): Maybe<Verdict> {
    if (!this.fallback || call.needsStore) return this.claimIn(this.link, call);
    this.backlog.enter();
    return claimWithFallback(this, this.fallback, call).finally(() => this.backlog.leave());
  }
}

/** Where an instance keeps its engine. Registered, so that an adapter with its own copy of this package finds it. */
export const ENGINE = Symbol.for('onceward.engine');

export function engineOf(owner: string, idempotency: unknown): Engine {
  const engine = (idempotency as { [ENGINE]?: Engine } | undefined)?.[ENGINE];
  if (engine) return engine;
  throw setupError(`${owner}: "idempotency" must be what createIdempotency({ store }) returned.`);
}
