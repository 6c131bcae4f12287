import type { Result } from '../result.js';
import { byGroup, ratioText } from './text.js';

const WIDTH = 860;
const PLOT = { left: 290, right: 770, top: 104 };
const ROW = 18;
const TICKS = [0.25, 0.5, 1, 2, 4, 8, 16];
const COLORS = { met: '#1a7f64', short: '#d9730d', free: '#8c9bab', ink: '#1f2328', faint: '#59636e', grid: '#e3e7eb' };

/** On a log scale, so that twice as fast and half as fast are bars of one length. Bars end at the scale's edge. */
function xOf(ratio: number): number {
  const [least, most] = [Math.log2(Math.min(...TICKS)), Math.log2(Math.max(...TICKS))];
  const share = Math.min(1, Math.max(0, (Math.log2(ratio) - least) / (most - least)));
  return Math.round(PLOT.left + share * (PLOT.right - PLOT.left));
}

function text(x: number, y: number, content: string, attributes = ''): string {
  const escaped = content.replaceAll('&', '&amp;').replaceAll('<', '&lt;');
  return `<text x="${x}" y="${y}"${attributes && ` ${attributes}`}>${escaped}</text>`;
}

function box(x: number, y: number, width: number, height: number, color: string): string {
  return `<rect x="${x}" y="${y}" width="${width}" height="${height}" fill="${color}"/>`;
}

function row({ cell, advantage = Number.NaN, met }: Result, y: number): string[] {
  const color = met === undefined ? COLORS.free : COLORS[met ? 'met' : 'short'];
  const [even, end] = [xOf(1), xOf(Number.isNaN(advantage) ? 1 : advantage)];
  return [
    text(32, y + 13, cell.name, `fill="${COLORS.faint}"`),
    box(Math.min(even, end), y + 3, Math.max(2, Math.abs(end - even)), 12, color),
    ...(cell.target ? [box(xOf(cell.target) - 1, y + 1, 2, 16, COLORS.ink)] : []),
    text(WIDTH - 24, y + 13, ratioText(advantage), 'text-anchor="end"'),
  ];
}

function legend(): string[] {
  const entries = [
    [COLORS.met, 'target met'],
    [COLORS.short, 'short of it'],
    [COLORS.free, 'no target'],
    [COLORS.ink, 'target'],
  ] as const;
  return entries.flatMap(([color, label], index) => {
    const x = 20 + 110 * index;
    const mark = color === COLORS.ink ? box(x + 8, 58, 2, 16, color) : box(x, 60, 12, 12, color);
    return [mark, text(x + 18, 70, label)];
  });
}

/** One bar for each cell that has a peer. */
export function chart(results: Result[]): string {
  const rows: string[] = [];
  let y = PLOT.top;
  for (const [group, members] of byGroup(results.filter(({ advantage }) => advantage !== undefined))) {
    rows.push(text(20, y + 16, group, 'font-weight="600"'));
    y += ROW + 4;
    for (const result of members) {
      rows.push(...row(result, y));
      y += ROW;
    }
  }
  const grid = TICKS.flatMap((tick) => [
    box(xOf(tick), PLOT.top, 1, y + 6 - PLOT.top, tick === 1 ? COLORS.faint : COLORS.grid),
    ...[PLOT.top - 6, y + 20].map((at) =>
      text(xOf(tick), at, `${tick}×`, `text-anchor="middle" fill="${COLORS.faint}"`),
    ),
  ]);
  const height = y + 36;
  const title = 'Onceward against the best peer in each cell';
  const note =
    'Ratio of medians; right of 1× is better. The million-record cells are against Onceward at 10,000 records.';
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${height}" viewBox="0 0 ${WIDTH} ${height}" role="img" font-family="system-ui, sans-serif" font-size="12" fill="${COLORS.ink}">`,
    `<title>${title}</title>`,
    box(0, 0, WIDTH, height, '#fff'),
    text(20, 28, title, 'font-size="16" font-weight="600"'),
    text(20, 47, note, `fill="${COLORS.faint}"`),
    ...legend(),
    ...grid,
    ...rows,
    '</svg>\n',
  ].join('\n');
}
