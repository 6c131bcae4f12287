// The stored form of a record, format 1:
//
//   1 <phase letter> <fingerprint> <number> : <length of the rest> : <rest>
//
// The rest is the result (completed), or `<keepMs>` (processing) and the recovery points as JSON, if there are any.
import { unreadable } from '../errors.js';
import { completed, NO_POINTS, type Point, processing, released, type State } from '../machine.js';
import { ID_LENGTH } from '../store/contract.js';

const HEAD = new RegExp(String.raw`1[CPR][\w-]{${ID_LENGTH}}[1-9]\d{0,8}:\d{1,10}:`, 'y');
const NUMBER_START = 2 + ID_LENGTH;

export function encodeRecord({ phase, fingerprint, number, keepMs, points, result }: State): string {
  if (phase === 'completed') return `1C${fingerprint}${number}:${result.length}:${result}`;
  const rest = points.length === 0 ? `${keepMs}` : `${keepMs}${JSON.stringify(points)}`;
  return `${phase === 'processing' ? '1P' : '1R'}${fingerprint}${number}:${rest.length}:${rest}`;
}

/** Throws `record-unreadable` rather than guess: a record taken for absent would let the work run again. */
export function decodeRecord(data: string): State {
  HEAD.lastIndex = 0;
  if (!HEAD.test(data)) {
    throw unreadable(/^[2-9][A-Z]/.test(data) ? 'a later release of Onceward wrote it' : 'it is damaged');
  }
  const restStart = HEAD.lastIndex;
  const numberEnd = data.indexOf(':', NUMBER_START);
  if (digits(data, numberEnd + 1, restStart - 1) !== data.length - restStart) throw unreadable('its length is wrong');
  const fingerprint = data.slice(2, NUMBER_START);
  const number = digits(data, NUMBER_START, numberEnd);
  const rest = data.slice(restStart);
  if (data[1] === 'C') return completed(fingerprint, number, rest);

  const keep = /^\d{1,15}/.exec(rest)?.[0];
  if (keep === undefined) throw unreadable('its lease is damaged');
  const points = keep.length === rest.length ? NO_POINTS : decodePoints(rest.slice(keep.length));
  return data[1] === 'P'
    ? processing(fingerprint, number, Number(keep), points)
    : released(fingerprint, number, points);
}

function digits(text: string, start: number, end: number): number {
  let value = 0;
  for (let index = start; index < end; index++) value = value * 10 + text.charCodeAt(index) - 48;
  return value;
}

function decodePoints(json: string): Point[] {
  const isPoint = (point: unknown): boolean =>
    Array.isArray(point) && point.length === 2 && point.every((part) => typeof part === 'string');
  const points = parseStored(JSON.parse, json);
  if (!Array.isArray(points) || !points.every(isPoint)) throw unreadable('its recovery points are damaged');
  return points;
}

export function parseStored(parse: (text: string) => unknown, text: string): unknown {
  try {
    return parse(text);
  } catch (cause) {
    throw unreadable('its content is damaged', cause);
  }
}
