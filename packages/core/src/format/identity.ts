// Record ids are part of the stored format: changing one strands every stored record of that kind.
import { type Hash, hash, randomBytes } from 'node:crypto';
import { IdempotencyError, setupError } from '../errors.js';
import { describeValue } from '../rules.js';
import { ID_LENGTH } from '../store/contract.js';

export const Kind = { call: 'c', header: 'h', derived: 'd', business: 'b', issued: 'i', spent: 's' } as const;
export type Kind = (typeof Kind)[keyof typeof Kind];

/** The scope of keys that all callers share. No caller's id is empty. */
export const SHARED = '';
const MAX_KEY_LENGTH = 1024;

/** 144 bits of SHA-256: far past any collision, and short enough to keep a Redis key in its smallest size class. */
export function digest(input: string | Uint8Array | Hash): string {
  const whole =
    typeof input === 'object' && 'digest' in input ? input.digest('base64url') : hash('sha256', input, 'base64url');
  return whole.slice(0, ID_LENGTH);
}

/** Lengths go before the parts, so no text can move a boundary between them. */
export function recordId(namespace: string, kind: Kind, scope: string, name: string, key: string): string {
  const text = `${kind}${namespace.length},${scope.length},${name.length}:${namespace}${scope}${name}${key}`;
  // UTF-8 would turn every lone surrogate into the same character; JSON keeps them apart.
  return digest(text.isWellFormed() ? text : JSON.stringify(text));
}

/** Shaped as a UUID, which every payment provider accepts as a key. */
export function downstreamKey(id: string, label: string): string {
  const hex = hash('sha256', JSON.stringify(['downstream', id, label]), 'hex');
  return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-4${hex.slice(13, 16)}-8${hex.slice(17, 20)}-${hex.slice(20, 32)}`;
}

/** Without case, spare slashes, escapes and leading zeros, so that another spelling doesn't run the work again. */
export function routeName(method: string, path: string): string {
  const plain = path.replace(/%[2-7][0-9a-f]/gi, (escaped) => {
    const character = decodeURIComponent(escaped);
    return character === '/' ? escaped : character;
  });
  const segments = plain
    .split('/')
    .filter(Boolean)
    .map((segment) => segment.replace(/^0+(?=\d)/, ''));
  return `${method} ${segments.join('/')}`.toLowerCase();
}

function idText(value: unknown): string | undefined {
  if (typeof value === 'string') return value;
  return Number.isFinite(value) || typeof value === 'bigint' ? String(value) : undefined;
}

export function scopeText(value: unknown): string {
  const text = idText(value);
  if (text) return text;
  throw setupError(
    `"scope" must give the caller's id, a non-empty string or a number, but gave ${describeValue(value)}. ` +
      "Authenticate before Onceward, or use scope: 'shared' if all callers share their keys.",
  );
}

/** The key of a call, or a business key. */
export function keyText(value: unknown): string {
  if (value === undefined || value === null || value === '') {
    throw new IdempotencyError('key-missing', 'The value that identifies this request is missing or empty.');
  }
  const text = idText(value);
  if (text !== undefined && text.length <= MAX_KEY_LENGTH) return text;
  throw new IdempotencyError(
    'key-invalid',
    `The value that identifies this request must be a number or a string of up to ${MAX_KEY_LENGTH} characters.`,
  );
}

export const OWNER_LENGTH = 10;
const ALPHABET = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_';
const COUNTS = Array.from({ length: 4096 }, (_, count) => ALPHABET.charAt(count >> 6) + ALPHABET.charAt(count & 63));
let pool = '';
let drawn = 0;

/** 60 random bits. Every version that one writer makes starts with them, so it knows its own writes. */
export function newOwner(): string {
  if (drawn === pool.length) {
    pool = randomBytes(768 * OWNER_LENGTH).toString('base64url');
    drawn = 0;
  }
  drawn += OWNER_LENGTH;
  return pool.slice(drawn - OWNER_LENGTH, drawn);
}

export function versionOf(owner: string, writeCount: number): string {
  return owner + COUNTS[writeCount & 4095];
}
