// The stored form of an HTTP answer: `h`, the status, `t` (text) or `b` (base64), the headers as JSON, a line break
// and the body. A replay slices the body out and never parses it.
import { isUtf8 } from 'node:buffer';
import { unreadable } from '../errors.js';
import { parseStored } from './record.js';
import { throwIfNotKept } from './values.js';

export type HeaderValue = string | string[];

/** Header names are in lower case. */
export interface Answer {
  readonly status: number;
  readonly headers: Record<string, HeaderValue>;
  readonly body: string | Buffer;
}

export function encodeAnswer({ status, headers, body }: Answer): string {
  const head = JSON.stringify(headers);
  if (typeof body === 'string') return `h${status}t${head}\n${body.toWellFormed()}`;
  return isUtf8(body) ? `h${status}t${head}\n${body.toString()}` : `h${status}b${head}\n${body.toString('base64')}`;
}

function isHeaders(value: unknown): value is Answer['headers'] {
  if (typeof value !== 'object' || value === null) return false;
  const isText = (part: unknown): boolean => typeof part === 'string';
  return Object.values(value).every((part) => isText(part) || (Array.isArray(part) && part.every(isText)));
}

export function decodeAnswer(result: string): Answer {
  throwIfNotKept(result);
  const headEnd = result.indexOf('\n');
  const headers = /^h[1-9]\d\d[tb]\{/.test(result) && headEnd > 0 && parseStored(JSON.parse, result.slice(5, headEnd));
  if (!isHeaders(headers)) throw unreadable('its result is not an HTTP answer');
  const body = result.slice(headEnd + 1);
  return { status: Number(result.slice(1, 4)), headers, body: result[4] === 't' ? body : Buffer.from(body, 'base64') };
}
