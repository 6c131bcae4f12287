import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import type { Size } from '../cell.js';
import { HELD_OUT } from './held-out.js';
import { Random, SHAPES_IN_A_SET, type Shape, times } from './random.js';
import { TUNING } from './tuning.js';

export const SHAPE_SETS = { tuning: TUNING, 'held-out': HELD_OUT };
export type ShapeSetName = keyof typeof SHAPE_SETS;

/** A request and its answer: as JSON text, or parsed. */
export interface Sample<Form = Record<string, unknown>> {
  payload: Form;
  result: Form;
}

/** Each count is a multiple of the number of shapes. */
const POOLS: Record<Size, { bytes: number; count: number }> = {
  '200B': { bytes: 200, count: 1020 },
  '10KB': { bytes: 10_000, count: 132 },
  '500KB': { bytes: 500_000, count: 12 },
};

/** The shape's JSON, grown or shrunk until it is as near to `bytes` as a few tries get it. */
function fit(shape: Shape, seed: number, bytes: number): string {
  let best = { text: '', miss: Number.POSITIVE_INFINITY };
  for (let count = 1, tries = 0; tries < 12 && best.miss > bytes / 50; tries++) {
    const text = JSON.stringify(shape(new Random(seed), count));
    const size = Buffer.byteLength(text);
    if (Math.abs(size - bytes) < best.miss) best = { text, miss: Math.abs(size - bytes) };
    count = Math.max(1, (size < bytes ? Math.ceil : Math.floor)((count * bytes) / size));
  }
  return best.text;
}

/** The shapes come in turn, so any run of six samples has each once as payload and once as result. */
export function makeSamples(set: ShapeSetName, size: Size): Sample<string>[] {
  const { bytes, count } = POOLS[size];
  const text = (index: number, seed: number): string =>
    fit(SHAPE_SETS[set][index % SHAPES_IN_A_SET] as Shape, seed, bytes);
  return times(count, (index) => ({ payload: text(index, 2 * index), result: text(index + 1, 2 * index + 1) }));
}

/** Values as a server has them: straight from `JSON.parse`. */
export function readSamples(file: string): Sample[] {
  const texts: Sample<string>[] = JSON.parse(readFileSync(file, 'utf8'));
  return texts.map(({ payload, result }) => ({ payload: JSON.parse(payload), result: JSON.parse(result) }));
}

export function cycle<T>(items: readonly T[], index: number): T {
  return items[index % items.length] as T;
}

/** Seeded keys in the form of a UUID. Each is a flat string, like one read off the wire. */
export function makeKeys(seed: number, count: number): string[] {
  const hex = createHash('shake128', { outputLength: 18 * count })
    .update(String(seed))
    .digest('hex');
  const text = Buffer.from(hex, 'latin1');
  return times(count, (index) => {
    const start = 36 * index;
    for (const offset of [8, 13, 18, 23]) text[start + offset] = 0x2d;
    return text.toString('latin1', start, start + 36);
  });
}
