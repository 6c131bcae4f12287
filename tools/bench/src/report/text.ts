import type { Cell } from '../cell.js';
import type { Figure, Result } from '../result.js';

function figureText({ measure }: Cell, value: number): string {
  const rounded = value.toLocaleString('en-US', { maximumSignificantDigits: 3 });
  if (measure === 'cpu') return `${value > 0 ? '+' : ''}${rounded} µs`;
  if (measure === 'trips') return `${rounded} ${value === 1 ? 'trip' : 'trips'}`;
  return measure === 'rate' ? `${rounded}/s` : `${rounded} B`;
}

/** Rounded down, so that a ratio just short of its target never reads as on it. */
export function ratioText(ratio: number): string {
  if (Number.isNaN(ratio)) return 'n/a';
  if (ratio === Number.POSITIVE_INFINITY) return '∞';
  return `${(Math.floor(ratio * 100 + 1e-9) / 100).toFixed(2)}×`;
}

export function targetText(cell: Cell): string {
  if (!cell.target) return '';
  return cell.peers.length > 0 ? `${cell.target}×` : `≤ ${figureText(cell, cell.target)}`;
}

interface Columns {
  ours: string;
  peers: string[];
  ratio: string;
  spread: string;
  target: string;
  bare: string;
}

function columnsOf({ cell, ours, peers, bare, advantage, spread, met }: Result): Columns {
  return {
    ours: figureText(cell, ours),
    peers: peers.map(({ side, median }: Figure) => `${figureText(cell, median)} (${side})`),
    ratio: advantage === undefined ? '' : ratioText(advantage),
    spread: spread?.map(ratioText).join(' to ') ?? '',
    target: met === undefined ? '' : `${targetText(cell)}, ${met ? 'met' : 'short'}`,
    bare: bare === undefined ? '' : figureText(cell, bare).slice(1),
  };
}

const WIDTHS = [37, 11, 8, 17, 16];

function aligned(columns: string[]): string {
  return columns
    .map((text, index) => text.padEnd(WIDTHS[index] ?? 0))
    .join(' ')
    .trimEnd();
}

export const TERMINAL_HEAD = aligned(['cell', 'onceward', 'ratio', 'middle rounds', 'target', 'peers, best first']);

export function terminalLine(result: Result): string {
  const { ours, ratio, spread, target, peers, bare } = columnsOf(result);
  const others = [...peers, ...(bare ? [`on top of ${bare}`] : [])];
  return aligned([result.cell.name, ours, ratio, spread, target, others.join(', ')]);
}

export function byGroup(results: Result[]): [group: string, results: Result[]][] {
  const groups = new Set(results.map(({ cell }) => cell.group));
  return [...groups].map((group) => [group, results.filter(({ cell }) => cell.group === group)]);
}

function markdownTable(results: Result[]): string {
  const head = ['Cell', 'Bare route', 'Onceward', 'Against, best first', 'Ratio', 'Middle rounds', 'Target'];
  const rows = results.map((result) => {
    const { bare, ours, peers, ratio, spread, target } = columnsOf(result);
    return [`\`${result.cell.name}\``, bare, ours, peers.join('<br>'), ratio, spread, target];
  });
  const isUsed = (_: string, column: number): boolean => rows.some((row) => row[column]);
  return [head, head.map(() => '---'), ...rows].map((row) => `| ${row.filter(isUsed).join(' | ')} |`).join('\n');
}

export function markdownTables(results: Result[]): string {
  return byGroup(results)
    .map(([group, members]) => `### ${group}\n\n${markdownTable(members)}`)
    .join('\n\n');
}
