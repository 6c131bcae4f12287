import { newOwner, versionOf } from '../format/identity.js';
import { decodeRecord, encodeRecord } from '../format/record.js';
import type { Seen, State } from '../machine.js';
import { chain, ignore, type Maybe, rescue } from '../maybe.js';
import type { Store } from '../store/contract.js';
import type { Telemetry } from '../telemetry.js';
import { Link, read } from './link.js';

const MAX_WAIT_MS = 250;
const REST_AFTER_FAILURE_MS = 1000;
/** Longer than any copy can be under way. */
const TOMBSTONE_MS = 600_000;

/** Copies of completed records. These never change, so a copy is right for as long as its original lives. */
export class Cache {
  readonly #link: Link;
  readonly #patientLink: Link;

  constructor(given: Store, storeTimeoutMs: number, telemetry: Telemetry) {
    const store = given.asCache?.() ?? given;
    this.#link = new Link(store, Math.min(MAX_WAIT_MS, storeTimeoutMs), telemetry);
    this.#patientLink = new Link(store, storeTimeoutMs, telemetry);
  }

  /** Any trouble is a miss: the store decides. */
  lookUp(id: string): Maybe<State | undefined> {
    if (this.#link.failedWithin(REST_AFTER_FAILURE_MS)) return undefined;
    return rescue(
      () => chain(read(this.#link.send, id), (copy) => (copy?.data ? decodeRecord(copy.data) : undefined)),
      ignore,
    );
  }

  /** `since` is a time from before `original` was seen, so the copy expires first. */
  fill(id: string, original: Seen, since: number): void {
    const link = this.#link;
    const ttlMs = Math.floor(original.remainingMs - (performance.now() - since) - link.timeoutMs);
    if (ttlMs < 1 || !Number.isFinite(ttlMs) || link.failedWithin(REST_AFTER_FAILURE_MS)) return;
    const next = { version: versionOf(newOwner(), 0), data: encodeRecord(original.state), ttlMs };
    // A copy that lands late would outlive its original.
    const takeBack = (): void => {
      rescue(() => this.#patientLink.send({ kind: 'swap', id, expected: next.version, next: undefined }), ignore);
    };
    rescue(() => link.send({ kind: 'swap', id, expected: undefined, next }, takeBack), ignore);
  }

  /** Leaves a tombstone, which a copy that is still under way can't replace. */
  async evict(id: string): Promise<void> {
    await this.#patientLink.overwrite(id, '', TOMBSTONE_MS);
  }
}
