const WORDS = `account amber basket bridge cable canvas carrier cotton delivery desk early express filter garden gift
  harbour invoice kettle large leather linen market monthly north office olive parcel please premium refund return
  river second shelf small spare station steel street summer the to travel walnut warranty weekly with wool`.split(
  /\s+/,
);

/** A seeded source of the values that payloads are made of. */
export class Random {
  #state: number;

  constructor(seed: number) {
    this.#state = seed >>> 0;
  }

  /** In [0, 1): a counter, put through an integer hash. */
  fraction(): number {
    this.#state = (this.#state + 0x9e3779b9) >>> 0;
    let bits = Math.imul(this.#state ^ (this.#state >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
  }

  below(bound: number): number {
    return Math.floor(this.fraction() * bound);
  }

  chance(share: number): boolean {
    return this.fraction() < share;
  }

  pick<T>(items: readonly T[]): T {
    return items[this.below(items.length)] as T;
  }

  words(count: number): string {
    return times(count, () => this.pick(WORDS)).join(' ');
  }

  id(prefix: string): string {
    return `${prefix}_${this.below(36 ** 6).toString(36)}${this.below(36 ** 4).toString(36)}`;
  }

  decimal(bound: number, places: number): number {
    return Number((this.fraction() * bound).toFixed(places));
  }

  timestamp(): string {
    return new Date(1_700_000_000_000 + this.below(50_000_000_000)).toISOString();
  }
}

export function times<T>(count: number, make: (index: number) => T): T[] {
  return Array.from({ length: count }, (_, index) => make(index));
}

/** Makes a JSON object whose size grows with `count`. */
export type Shape = (random: Random, count: number) => object;

export const SHAPES_IN_A_SET = 6;

export type ShapeSet = readonly Shape[] & { length: typeof SHAPES_IN_A_SET };
