import { type Listed, Roster } from './roster.js';

export interface Renewable extends Listed {
  renew(): void;
}

export const RENEWALS_PER_LEASE = 4;

interface Group {
  readonly members: Roster<Renewable>;
  timer: NodeJS.Timeout | undefined;
  /** A test may swap real timers for fake ones and back; a timer of the other kind would never fire. */
  startedWith: typeof setInterval | undefined;
}

/** One timer renews all leases of one length, so their renewals share a batch. It keeps no process alive. */
export class Renewals {
  readonly #groups = new Map<number, Group>();

  add(member: Renewable, leaseMs: number): void {
    let group = this.#groups.get(leaseMs);
    if (!group) {
      group = { members: new Roster(), timer: undefined, startedWith: undefined };
      this.#groups.set(leaseMs, group);
    }
    if (group.startedWith !== setInterval) this.#start(group, leaseMs);
    group.members.add(member);
  }

  remove(member: Renewable, leaseMs: number): void {
    this.#groups.get(leaseMs)?.members.delete(member);
  }

  #start(group: Group, leaseMs: number): void {
    const timer = setInterval(() => {
      if (group.timer === timer && group.members.size > 0) {
        for (const member of group.members) member.renew();
        return;
      }
      clearInterval(timer);
      if (group.timer === timer) this.#groups.delete(leaseMs);
    }, leaseMs / RENEWALS_PER_LEASE).unref();
    group.timer = timer;
    group.startedWith = setInterval;
  }
}
