export interface Renewable {
  /** Its place in its group, or -1. Only `Renewals` sets it. */
  slot: number;
  renew(): void;
}

export const RENEWALS_PER_LEASE = 4;

interface Group {
  /** Not a Set: its outgrown tables chain to the new ones, which carries every request into the old generation. */
  readonly members: Renewable[];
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
      group = { members: [], timer: undefined, startedWith: undefined };
      this.#groups.set(leaseMs, group);
    }
    if (group.startedWith !== setInterval) this.#start(group, leaseMs);
    member.slot = group.members.push(member) - 1;
  }

  remove(member: Renewable, leaseMs: number): void {
    if (member.slot < 0) return;
    const { members } = this.#groups.get(leaseMs) as Group;
    const last = members.pop() as Renewable;
    if (last !== member) {
      members[member.slot] = last;
      last.slot = member.slot;
    }
    member.slot = -1;
  }

  #start(group: Group, leaseMs: number): void {
    const timer = setInterval(() => {
      if (group.timer === timer && group.members.length > 0) {
        for (const member of [...group.members]) if (member.slot >= 0) member.renew();
        return;
      }
      clearInterval(timer);
      if (group.timer === timer) this.#groups.delete(leaseMs);
    }, leaseMs / RENEWALS_PER_LEASE).unref();
    group.timer = timer;
    group.startedWith = setInterval;
  }
}
