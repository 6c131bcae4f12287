import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import type { Cell } from './cell.js';
import { CELLS } from './cells.js';
import type { Pace } from './measure.js';
import { SHAPE_SETS, type ShapeSetName } from './payloads/samples.js';

export interface Options extends Pace {
  cells: Cell[];
  shapes: ShapeSetName;
  list: boolean;
  profile: boolean;
  report: boolean;
  /** The folder of performance.md. */
  docs: string;
}

function wholeNumber(option: string, text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new Error(`--${option} takes a whole number above 0, not "${text}".`);
  return Number(text);
}

export function parseOptions(args: string[]): Options {
  const { values } = parseArgs({
    args,
    options: {
      only: { type: 'string', default: '' },
      rounds: { type: 'string', default: '7' },
      'turn-ms': { type: 'string', default: '100' },
      shapes: { type: 'string' },
      list: { type: 'boolean', default: false },
      profile: { type: 'boolean', default: false },
      report: { type: 'boolean', default: false },
      docs: { type: 'string', default: fileURLToPath(new URL('../../../docs', import.meta.url)) },
    },
  });
  const { only, list, profile, report, docs, shapes = report ? 'held-out' : 'tuning' } = values;
  if (!Object.hasOwn(SHAPE_SETS, shapes)) throw new Error(`--shapes takes "tuning" or "held-out", not "${shapes}".`);
  if (profile && report) throw new Error('--profile measures no peer, so it has nothing for --report.');
  const pattern = new RegExp(only);
  const cells = CELLS.filter(({ name }) => pattern.test(name));
  if (cells.length === 0) throw new Error(`No cell matches "${only}". See --list.`);
  const pace = { rounds: wholeNumber('rounds', values.rounds), turnMs: wholeNumber('turn-ms', values['turn-ms']) };
  return { cells, shapes: shapes as ShapeSetName, list, profile, report, docs, ...pace };
}
