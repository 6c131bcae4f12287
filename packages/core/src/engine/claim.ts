import { digest, OWNER_LENGTH } from '../format/identity.js';
import type { Event, Outcome } from '../machine.js';
import { chain, type Maybe } from '../maybe.js';
import { type Call, IN_PROGRESS, type Refusal, type Replay, verdictOn } from './call.js';
import type { Engine } from './engine.js';
import { type Link, read, type Send } from './link.js';
import type { Sighting, Writer } from './writer.js';

/** Where an owner shows that it lives while its transaction is open. See `Lease.renew`. */
export function heartbeatId(id: string, owner: string): string {
  return digest(`heartbeat:${id}${owner}`);
}

/** Present while the owner of a record that looks lapsed lives on inside a transaction. */
export function heartbeatOf(link: Link, id: string, { version }: Sighting, send: Send = link.send): Maybe<unknown> {
  return link.store.transactions && read(send, heartbeatId(id, version.slice(0, OWNER_LENGTH)));
}

/** Makes `writer` the owner and gives `undefined`, or gives the answer of the record in its way. */
export function claim(
  engine: Engine,
  link: Link,
  call: Call,
  writer: Writer,
  send: Send = link.send,
): Maybe<Replay | Refusal | undefined> {
  const { ttlMs, leaseMs, afterCrash } = call.terms;
  const event: Event = { type: 'claim', fingerprint: call.fingerprint, leaseMs, ttlMs, onLapse: 'report' };

  // A claim that lands after its caller got `store-unavailable` would block the key for a whole lease.
  const undo = (): void => {
    const attempted = writer.attempted as Sighting;
    const release: Event = { type: 'release', held: attempted.state };
    engine.backlog.undo(() => writer.drive(release, link.send, attempted), leaseMs);
  };

  const conclude = (outcome: Outcome): Maybe<Replay | Refusal | undefined> => {
    if (outcome === 'run') return undefined;
    if (outcome === 'in-progress') return IN_PROGRESS;
    if (outcome === 'outcome-unknown') return { kind: 'refusal', code: outcome };
    const found = writer.found as Sighting;
    if (outcome === 'replay') return { kind: outcome, result: found.state.result };
    if (outcome !== 'lapsed') return verdictOn(found.state, call);

    // After an outage every lease looks lapsed. Live owners get time to renew theirs, or to store their results.
    if (link.failedWithin(leaseMs / 2)) return IN_PROGRESS;
    return chain(heartbeatOf(link, call.id, found, send), (alive) => {
      if (alive) return IN_PROGRESS;
      return chain(writer.drive({ ...event, onLapse: afterCrash }, send, found, undo), (second) => {
        if (second === 'run' && writer.own?.state.number !== 1) engine.telemetry.count('takeover');
        return conclude(second);
      });
    });
  };

  return chain(writer.drive(event, send, writer.own, undo), conclude);
}
