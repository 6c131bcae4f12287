export interface Expiring {
  expiresAt: number;
  /** Its place in the queue, which the queue maintains. */
  position: number;
}

/** A binary heap whose items can be moved and removed in place, so no stale entry holds memory. */
export class ExpiryQueue<Item extends Expiring> {
  readonly #items: Item[] = [];

  get soonest(): Item | undefined {
    return this.#items[0];
  }

  add(item: Item): void {
    item.position = this.#items.push(item) - 1;
    this.reorder(item);
  }

  remove(item: Item): void {
    const last = this.#items.pop() as Item;
    if (last === item) return;
    last.position = item.position;
    this.reorder(last);
  }

  /** Call after changing an item's `expiresAt`. */
  reorder(item: Item): void {
    const items = this.#items;
    let at = item.position;
    while (at > 0 && (items[(at - 1) >> 1] as Item).expiresAt > item.expiresAt) at = this.#fill(at, (at - 1) >> 1);
    for (let child = 2 * at + 1; child < items.length; child = 2 * at + 1) {
      if (child + 1 < items.length && (items[child + 1] as Item).expiresAt < (items[child] as Item).expiresAt) child++;
      if ((items[child] as Item).expiresAt >= item.expiresAt) break;
      at = this.#fill(at, child);
    }
    items[at] = item;
    item.position = at;
  }

  /** Moves the item at `from` into the gap, and gives the gap that this leaves. */
  #fill(gap: number, from: number): number {
    const moved = this.#items[from] as Item;
    this.#items[gap] = moved;
    moved.position = gap;
    return from;
  }
}
