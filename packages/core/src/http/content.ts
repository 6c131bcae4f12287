// A body reduced to what it means, so that a retry may differ in spacing, order, charset, compression or boundary.
import { MIMEType } from 'node:util';
import { brotliDecompressSync, unzipSync } from 'node:zlib';
import { IdempotencyError } from '../errors.js';
import { type Field, multipartFields, urlEncodedFields } from './forms.js';
import { type Body, type RequestView, singleHeader } from './view.js';

export const TOKEN_FIELD = '_idempotency_token';

export interface Content {
  readonly value: unknown;
  /** How `value` is to be read, and whatever it can't hold. */
  readonly notes: readonly unknown[];
  readonly formToken?: unknown;
}

const EMPTY: Content = { value: undefined, notes: [] };
const UTF8 = new TextDecoder('utf-8', { fatal: true });
const JSON_TYPE = /[/+]json$/;
/** More digits, or a larger exponent, than a double keeps apart. */
const LONG_NUMBER = /\d[\d.]{15}|\d[eE][+-]?\d{3}/;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

export function tooLarge(maxBytes: number): IdempotencyError {
  return new IdempotencyError(
    'request-too-large',
    `The body is larger than this route's maxRequestBytes (${maxBytes}). Send a smaller one.`,
  );
}

/** Keeps the token readable in a parsed body, and out of the sight of strict validation and of `{ ...body }`. */
export function hideToken(body: unknown): void {
  if (typeof body !== 'object' || body === null || !Object.hasOwn(body, TOKEN_FIELD)) return;
  Reflect.defineProperty(body, TOKEN_FIELD, { enumerable: false });
}

export function contentOf(view: RequestView, body: Body, maxBytes: number): Content {
  const contentType = singleHeader(view, 'content-type') ?? '';
  const semicolon = contentType.indexOf(';');
  const mediaType = (semicolon < 0 ? contentType : contentType.slice(0, semicolon)).trim().toLowerCase();
  if ('parsed' in body && !(body.parsed instanceof Uint8Array)) {
    const { parsed, files } = body;
    if (parsed === undefined && files === undefined) return EMPTY;
    const formToken = (parsed as Record<string, unknown> | undefined)?.[TOKEN_FIELD];
    return { value: parsed, notes: files === undefined ? [mediaType] : [mediaType, files], formToken };
  }

  const given = 'bytes' in body ? body.bytes : (body.parsed as Uint8Array);
  if (given.length === 0) return EMPTY;
  const sent = Buffer.from(given.buffer, given.byteOffset, given.length);
  const coding = singleHeader(view, 'content-encoding')?.toLowerCase();
  try {
    const bytes = decompress(sent, coding, maxBytes);
    if (JSON_TYPE.test(mediaType)) return json(bytes, contentType, mediaType);
    if (mediaType === 'application/x-www-form-urlencoded') {
      return form(urlEncodedFields(bytes.toString('latin1')), [mediaType, charsetOf(contentType)]);
    }
    const parts = mediaType === 'multipart/form-data' && multipartFields(bytes, contentType);
    if (parts) return form(parts, [mediaType]);
    return { value: bytes, notes: [contentType.toLowerCase().replace(/[\s"]/g, '')] };
  } catch (error) {
    if (error instanceof IdempotencyError) throw error;
    if ((error as { code?: string }).code === 'ERR_BUFFER_TOO_LARGE') throw tooLarge(maxBytes);
    // Refusing a malformed body is the app's business. Its retry must repeat it to the byte.
    return { value: sent, notes: [contentType, coding] };
  }
}

function decompress(bytes: Buffer, coding: string | undefined, maxOutputLength: number): Buffer {
  if (coding === undefined || coding === 'identity') return bytes;
  return (coding === 'br' ? brotliDecompressSync : unzipSync)(bytes, { maxOutputLength });
}

function charsetOf(contentType: string): string {
  return (contentType.includes(';') && new MIMEType(contentType).params.get('charset')?.toLowerCase()) || 'utf-8';
}

function json(bytes: Buffer, contentType: string, mediaType: string): Content {
  const charset = charsetOf(contentType);
  const text = (charset === 'utf-8' ? UTF8 : new TextDecoder(charset, { fatal: true })).decode(bytes);
  const value = JSON.parse(text);
  const formToken = value?.[TOKEN_FIELD];
  if (!LONG_NUMBER.test(text)) return { value, notes: [mediaType], formToken };
  // The app's parser may keep digits that JSON.parse rounds away, so long numbers also count as text.
  const exact = text.replace(STRING_OR_NUMBER, (token) =>
    token[0] !== '"' && LONG_NUMBER.test(token) ? `"${token}"` : token,
  );
  return { value, notes: exact === text ? [mediaType] : [mediaType, JSON.parse(exact)], formToken };
}

function form(fields: Field[], notes: unknown[]): Content {
  const tokens = fields.filter(([name]) => name === TOKEN_FIELD).map(([, content]) => String(content));
  return { value: fields, notes, formToken: tokens.length > 1 ? tokens : tokens[0] };
}
