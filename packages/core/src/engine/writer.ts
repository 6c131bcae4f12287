import { setTimeout as sleep } from 'node:timers/promises';
import { storeFailure } from '../errors.js';
import { newOwner, versionOf } from '../format/identity.js';
import { decodeRecord, encodeRecord } from '../format/record.js';
import { type Event, type Outcome, type Seen, transition } from '../machine.js';
import { isPending, type Maybe } from '../maybe.js';
import type { StoredRecord, Outcome as StoreOutcome } from '../store/contract.js';
import type { OnDoubt } from './lane.js';
import type { Send } from './link.js';

export interface Sighting extends Seen {
  readonly version: string;
}

/** A claim soon gives way to an open transaction. An owner has more to lose, and waits about a second. */
const MAX_CLAIM_WAITS = 4;
const MAX_TRIES = 32;

export function sight({ version, data, remainingMs }: StoredRecord, mine = false): Sighting {
  return { state: decodeRecord(data), remainingMs, mine, version };
}

/**
 * One caller's hand on one record. It asks the machine what to write, swaps, and asks again if the record was not as
 * it thought. It starts from its best guess, so a first request takes two round trips and a replay one.
 */
export class Writer {
  readonly id: string;
  readonly owner: string = newOwner();
  /** Its own last write that the store confirmed. */
  own: Sighting | undefined = undefined;
  /** Its last write, confirmed or not. */
  attempted: Sighting | undefined = undefined;
  /** The record on which the last decision without a write was made. */
  found: Sighting | undefined = undefined;
  /** Once set, a renewal that is still under way must not bring the record back. */
  ended = false;
  #writes = 0;

  constructor(id: string) {
    this.id = id;
  }

  drive(event: Event, send: Send, seen: Sighting | undefined, onDoubt?: OnDoubt, tries = 1): Maybe<Outcome> {
    if (this.ended && event.type === 'renew') return 'done';
    const { outcome, write } = transition(seen, event);
    if (!write) {
      this.found = seen;
      return outcome;
    }
    let next: { version: string; data: string; ttlMs: number } | undefined;
    let written: Sighting | undefined;
    if (write !== 'remove') {
      const version = versionOf(this.owner, this.#writes++);
      next = { version, data: encodeRecord(write.state), ttlMs: write.ttlMs };
      written = { state: write.state, remainingMs: write.ttlMs, mine: true, version };
      this.attempted = written;
    }
    const proceed = (answer: StoreOutcome): Maybe<Outcome> => {
      if (answer === 'swapped') {
        this.own = written;
        return outcome;
      }
      if (answer === 'busy' && event.type === 'claim' && tries >= MAX_CLAIM_WAITS) return 'in-progress';
      if (tries >= MAX_TRIES) throw storeFailure('the record stayed locked or kept changing');
      if (answer === 'busy') return sleep(2 * tries).then(() => this.drive(event, send, seen, onDoubt, tries + 1));
      const found = answer && sight(answer, answer.version.startsWith(this.owner));
      return this.drive(event, send, found, onDoubt, tries + 1);
    };
    const answer = send({ kind: 'swap', id: this.id, expected: seen?.version, next }, onDoubt);
    return isPending(answer) ? answer.then(proceed) : proceed(answer);
  }
}
