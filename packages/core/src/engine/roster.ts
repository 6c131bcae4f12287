export interface Listed {
  /** Its place in its roster, or -1. Only the roster sets it. */
  slot: number;
}

/**
 * A set of short-lived members, in no order. A `Set` would do, but its outgrown tables chain to the new ones, which
 * carries every member, and the request behind it, into V8's old generation.
 */
export class Roster<Member extends Listed> {
  readonly #members: Member[] = [];

  get size(): number {
    return this.#members.length;
  }

  add(member: Member): void {
    member.slot = this.#members.push(member) - 1;
  }

  delete(member: Member): void {
    if (member.slot < 0) return;
    const last = this.#members.pop() as Member;
    if (last !== member) {
      this.#members[member.slot] = last;
      last.slot = member.slot;
    }
    member.slot = -1;
  }

  /** Members may leave meanwhile. */
  *[Symbol.iterator](): Iterator<Member> {
    for (const member of [...this.#members]) if (member.slot >= 0) yield member;
  }
}
