import { ignore, type Operation, type Outcome, setupError } from '@onceward/core/store';
import type { Redis } from 'ioredis';
import { type Arguments, argumentsFor, outcomesOf, SCRIPT } from './script.js';
import { mayStandAlone } from './sentinels.js';
import { type Address, type Survey, survey, wasPromoted } from './survey.js';

export interface Guards {
  readonly allowEviction: boolean;
  readonly waitForReplica: boolean;
}

export type Answers = (Outcome | Error)[];
/** Cluster allows a script one slot, so there each operation is a call of its own, in one pipeline. */
export type Packing = 'one-call' | 'pipeline' | 'asking';

type Reply = (string | number)[];
interface Scripted<Result> {
  oncewardApply(list: Arguments): Result;
}

const SURVEY_EVERY_MS = 1000;
/** A failover has demoted the old primary by then. If not, someone detached the replica on purpose. */
const DEPOSED_FOR_MS = 30_000;

/** One connection to one primary: runs the script there, and sees to it that what was written will last. */
export class Server {
  readonly #redis: Redis;
  readonly #guards: Guards;
  readonly #keyPrefix: string;
  #known: Survey | undefined;
  /** The socket that `#known` describes. A new one may lead to another server. */
  #socket: unknown;
  #surveyedAt = 0;
  #surveying: Promise<void> | undefined;
  #deposedUntil = 0;
  /** Whether a replica may turn up at any moment, because one has been seen or Sentinel is in use. */
  #expectsReplica: boolean;

  constructor(redis: Redis, guards: Guards, keyPrefix: string) {
    this.#redis = redis;
    this.#guards = guards;
    this.#keyPrefix = keyPrefix;
    this.#expectsReplica = Boolean(redis.options.sentinels);
    redis.defineCommand('oncewardApply', { lua: SCRIPT });
  }

  async apply(operations: readonly Operation[], timeoutMs: number, packing: Packing): Promise<Answers> {
    const { allowEviction, waitForReplica } = this.#guards;
    if (allowEviction && !waitForReplica) return this.#run(operations, packing);

    const redis = this.#redis;
    const isStale = this.#socket !== redis.stream || performance.now() - this.#surveyedAt > SURVEY_EVERY_MS;
    if (!this.#known || isStale) await this.#survey(timeoutMs);
    const policy = this.#known?.evictionPolicy;
    if (!allowEviction && policy !== 'noeviction') {
      throw setupError(
        `redisStore: this Redis has maxmemory-policy ${policy}, so it may drop a live record and let work run twice. ` +
          'Set maxmemory-policy to noeviction, use it as `cache` only, or accept that with allowEviction: true.',
      );
    }

    const answers = await this.#run(operations, packing);
    const mayHaveReplicas = this.#expectsReplica || this.#socket !== redis.stream;
    if (!waitForReplica || !mayHaveReplicas) return answers;
    // An owner that a replaced primary turned down would stop trying to store its result.
    const isFinal = operations.map(
      (operation, index) =>
        answers[index] === 'swapped' || (operation.kind === 'swap' && operation.expected !== undefined),
    );
    if (!isFinal.includes(true)) return answers;
    const doubt = await this.#confirm(timeoutMs).then(ignore, (error: Error) => error);
    return doubt
      ? answers.map((answer, index) => (isFinal[index] && !(answer instanceof Error) ? doubt : answer))
      : answers;
  }

  /** ioredis asks the sentinels for the primary only when it connects. */
  askSentinelsAgain(): void {
    if (this.#redis.options.sentinels && ['connect', 'ready'].includes(this.#redis.status))
      this.#redis.stream.destroy();
  }

  #run(operations: readonly Operation[], packing: Packing): Promise<Answers> {
    if (packing === 'one-call') {
      const redis = this.#redis as unknown as Scripted<Promise<Reply>>;
      return redis.oncewardApply(argumentsFor(operations, this.#keyPrefix)).then(outcomesOf);
    }
    const pipeline = this.#redis.pipeline();
    for (const operation of operations) {
      if (packing === 'asking') pipeline.asking();
      (pipeline as unknown as Scripted<void>).oncewardApply(argumentsFor([operation], this.#keyPrefix));
    }
    return pipeline
      .exec()
      .then((replies) =>
        (replies ?? [])
          .filter((_, index) => packing !== 'asking' || index % 2 === 1)
          .map(([error, reply]) => error ?? outcomesOf(reply as Reply)[0]),
      );
  }

  /** Throws unless a replica has this connection's writes, or the primary has no replica that could replace it. */
  async #confirm(timeoutMs: number): Promise<void> {
    const redis = this.#redis;
    const socket = redis.stream;
    if (this.#socket !== socket) await this.#survey(timeoutMs);
    if (this.#expectsReplica && this.#known?.replicas.length === 0) {
      // A replica that is back can be promoted from this moment on, not from the next survey.
      const latest = await survey(redis);
      if (latest.replicas.length > 0) this.#known = latest;
    }
    let confirmed = false;
    if (this.#known?.replicas.length) {
      confirmed = Number(await redis.wait(1, Math.ceil(timeoutMs / 4))) > 0;
      if (!confirmed) await this.#survey(timeoutMs);
    }
    // A WAIT that ioredis resent speaks for the new connection, which has written nothing.
    if (redis.stream !== socket) throw new Error('the connection changed before a replica confirmed the write');
    if (confirmed) return;
    if (this.#known?.replicas.length) throw new Error('no replica confirmed the write in time');
    if (this.#deposedUntil > 0) throw new Error('this primary has no replica in sync, and may have been replaced');
  }

  #survey(timeoutMs: number): Promise<void> {
    this.#surveying ??= this.#update(timeoutMs).finally(() => {
      this.#surveying = undefined;
    });
    return this.#surveying;
  }

  async #update(timeoutMs: number): Promise<void> {
    const redis = this.#redis;
    const latest = await survey(redis).catch(explainRefusal);
    const socket = redis.stream;
    const now = performance.now();
    const alone = this.#guards.waitForReplica && latest.replicas.length === 0;
    this.#deposedUntil = alone ? await this.#deposition(latest, now, timeoutMs) : 0;
    this.#known = latest;
    this.#expectsReplica ||= latest.followers > 0;
    this.#socket = socket;
    this.#surveyedAt = now;
    if (this.#deposedUntil === 0) return;
    setTimeout(() => this.#deposedUntil > 0 && this.askSentinelsAgain(), SURVEY_EVERY_MS / 2).unref();
  }

  /** Until when the writes of a primary that has no replica in sync don't count; 0 if they do. */
  async #deposition(latest: Survey, now: number, timeoutMs: number): Promise<number> {
    const redis = this.#redis;
    if (redis.options.sentinels) return (await mayStandAlone(redis, latest, timeoutMs / 4)) ? 0 : now + DEPOSED_FOR_MS;
    if (!this.#known || latest.runId !== this.#known.runId) return 0;
    const ask = (address: Address): Promise<boolean> => wasPromoted(redis, address, timeoutMs / 8);
    if ((await Promise.all(this.#known.replicas.map(ask))).includes(true)) return now + DEPOSED_FOR_MS;
    return now > this.#deposedUntil ? 0 : this.#deposedUntil;
  }
}

function explainRefusal(error: Error): never {
  if (!/^NOPERM|unknown command/.test(error.message)) throw error;
  throw setupError(
    'redisStore: this Redis refuses INFO, so its eviction policy and replicas cannot be checked. ' +
      'Allow INFO, or go without the checks: allowEviction: true, waitForReplica: false.',
  );
}
