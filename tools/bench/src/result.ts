import type { Cell, SideName } from './cell.js';
import type { Rounds } from './measure.js';

export interface Figure {
  side: SideName;
  median: number;
}

export interface Result {
  cell: Cell;
  ours: number;
  /** The best first. */
  peers: Figure[];
  /** The bare route's own µs, which every other figure of an HTTP cell is on top of. */
  bare: number | undefined;
  /** Over the best peer; above 1 is better. Infinite if only the peer adds any CPU, and NaN if the peer adds none. */
  advantage: number | undefined;
  /** The quartiles of the single rounds' advantages. */
  spread: [low: number, high: number] | undefined;
  met: boolean | undefined;
}

function sorted(values: number[]): number[] {
  return values.toSorted((a, b) => a - b);
}

function median(values: number[]): number {
  const middle = sorted(values).slice(Math.floor((values.length - 1) / 2), Math.floor(values.length / 2) + 1);
  return middle.reduce((sum, value) => sum + value) / middle.length;
}

function advantageOf({ measure }: Cell, ours: number, theirs: number): number {
  if (measure === 'rate') return ours / theirs;
  return theirs > 0 ? theirs / Math.max(0, ours) : Number.NaN;
}

function quartiles(values: number[]): Result['spread'] {
  if (values.length < 4 || values.some(Number.isNaN)) return undefined;
  const skipped = Math.floor(values.length / 4);
  const inner = sorted(values).slice(skipped, -skipped);
  return [Math.min(...inner), Math.max(...inner)];
}

export function resultOf(cell: Cell, rounds: Rounds): Result {
  const bare = rounds.get('bare route');
  const net = (side: SideName): number[] =>
    (rounds.get(side) ?? []).map((figure, round) => figure - (bare?.[round] ?? 0));
  const ours = median(net('onceward'));
  const peers = cell.peers
    .map((side) => ({ side, median: median(net(side)) }))
    .sort((a, b) => (cell.measure === 'rate' ? b.median - a.median : a.median - b.median));
  const common = { cell, ours, peers, bare: bare && median(bare) };
  const { target } = cell;
  const [best] = peers;
  if (!best) return { ...common, advantage: undefined, spread: undefined, met: target ? ours <= target : undefined };

  const advantage = advantageOf(cell, ours, best.median);
  const theirs = net(best.side);
  const spread = quartiles(net('onceward').map((figure, round) => advantageOf(cell, figure, theirs[round] as number)));
  const reaches = (least: number): boolean => (Number.isNaN(advantage) ? ours <= best.median : advantage >= least);
  return { ...common, advantage, spread, met: target ? reaches(target) : undefined };
}
