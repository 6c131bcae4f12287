import { uniformInt } from 'pure-rand/distribution/uniformInt';
import { xoroshiro128plus } from 'pure-rand/generator/xoroshiro128plus';

export interface Random {
  between(least: number, most: number): number;
  percent(chance: number): boolean;
  pick<T>(items: readonly T[]): T;
  /** Deals every item once, in random order, before it deals any again. */
  deck<T>(items: readonly T[]): () => T;
}

/** Each `stream` of a seed is its own sequence, so one part's timing doesn't change another's choices. */
export function seeded(seed: number, stream: number): Random {
  const generator = xoroshiro128plus(seed);
  for (let jumps = 0; jumps <= stream; jumps++) generator.jump();
  const between = (least: number, most: number): number => uniformInt(generator, least, most);
  return {
    between,
    percent: (chance: number): boolean => between(1, 100) <= chance,
    pick: <T>(items: readonly T[]): T => items[between(0, items.length - 1)] as T,
    deck<T>(items: readonly T[]): () => T {
      const left: T[] = [];
      return () => {
        if (left.length === 0) left.push(...items);
        return left.splice(between(0, left.length - 1), 1)[0] as T;
      };
    },
  };
}
