// A fingerprint is the SHA-256 of a value's canonical bytes: each part has a type tag and a length, so values that
// differ never share bytes, and members are sorted, so their order makes no difference. It is part of the stored format.
import { createHash, type Hash } from 'node:crypto';
import { types } from 'node:util';
import { IdempotencyError, setupError } from '../errors.js';
import { digest } from './identity.js';
import { rememberNames, shapeOf } from './shapes.js';

export const MAX_DEPTH = 256;
const SHORT_TEXT = 64;
const SMALL_VALUE = 1000;
/** Room for the largest piece that is written without looking: a short string, at three bytes a character. */
const HEADROOM = 256;

const UNDEFINED = 0;
const NULL = 1;
const FALSE = 2;
const TRUE = 3;
const INTEGER = 4;
const FLOAT = 5;
const BIGINT = 6;
const UTF8 = 7;
const UTF16 = 8;
const BYTES = 9;
const ARRAY = 10;
const HOLE = 11;
const OBJECT = 12;
const TYPED = 13;
/** Plus the length. */
const SHORT = 128;

class Writer {
  readonly bytes: Buffer;
  readonly view: DataView;
  readonly limit: number;
  /** Views of the first n bytes: making one costs a fifth of hashing a small value. */
  readonly prefixes: Record<number, Buffer> = [];
  at = 0;
  overflow: Hash | undefined = undefined;

  constructor(size: number) {
    this.bytes = Buffer.allocUnsafe(size);
    this.view = new DataView(this.bytes.buffer, this.bytes.byteOffset, size);
    this.limit = size - HEADROOM;
  }

  fingerprint(value: unknown, depth: number): string {
    this.at = 0;
    this.overflow = undefined;
    this.value(value, depth);
    if (this.overflow) return digest(this.spill());
    if (this.at > SMALL_VALUE) return digest(this.bytes.subarray(0, this.at));
    this.prefixes[this.at] ??= this.bytes.subarray(0, this.at);
    return digest(this.prefixes[this.at] as Buffer);
  }

  /** Hashes what is buffered, so that memory stays flat however large the value is. */
  spill(): Hash {
    this.overflow ??= createHash('sha256');
    this.overflow.update(this.bytes.subarray(0, this.at));
    this.at = 0;
    return this.overflow;
  }

  head(tag: number, number: number): void {
    if (this.at > this.limit) this.spill();
    this.bytes[this.at] = tag;
    this.view.setInt32(this.at + 1, number, true);
    this.at += 5;
  }

  value(value: unknown, depth: number): void {
    if (this.at > this.limit) this.spill();
    if (typeof value === 'string') this.text(value);
    else if (typeof value === 'number') this.number(value);
    else if (typeof value === 'boolean') this.bytes[this.at++] = value ? TRUE : FALSE;
    else if (value === null) this.bytes[this.at++] = NULL;
    else if (value === undefined) this.bytes[this.at++] = UNDEFINED;
    else if (typeof value === 'object') this.object(value, depth + 1);
    else if (typeof value === 'bigint') this.encoded(BIGINT, value.toString(16), 'utf8');
    else
      throw setupError(`A payload that holds a ${typeof value} cannot be compared with its retries. Pass plain data.`);
  }

  number(value: number): void {
    if (Object.is(value | 0, value)) {
      this.head(INTEGER, value);
      return;
    }
    this.bytes[this.at] = FLOAT;
    // NaN has many bit patterns.
    this.view.setFloat64(this.at + 1, Number.isNaN(value) ? Number.NaN : value, true);
    this.at += 9;
  }

  text(text: string): void {
    const { length } = text;
    if (length > SHORT_TEXT) {
      if (text.isWellFormed()) this.encoded(UTF8, text, 'utf8');
      else this.encoded(UTF16, text, 'utf16le');
      return;
    }
    // For a short string a loop beats a call into native code.
    const { bytes } = this;
    let { at } = this;
    bytes[at++] = SHORT + length;
    for (let index = 0; index < length; index++) {
      const unit = text.charCodeAt(index);
      if (unit >= 255) {
        bytes[at++] = 255;
        bytes[at++] = unit >> 8;
      }
      bytes[at++] = unit;
    }
    this.at = at;
  }

  encoded(tag: number, text: string, encoding: BufferEncoding): void {
    this.head(tag, text.length);
    if (this.at + 3 * text.length > this.bytes.length) this.spill().update(text, encoding);
    else this.at += this.bytes.write(text, this.at, encoding);
  }

  raw(bytes: Uint8Array): void {
    if (this.at + bytes.length > this.bytes.length) {
      this.spill().update(bytes);
    } else {
      this.bytes.set(bytes, this.at);
      this.at += bytes.length;
    }
  }

  object(value: object, depth: number): void {
    if (depth > MAX_DEPTH) {
      throw new IdempotencyError(
        'request-too-large',
        `The request is nested more than ${MAX_DEPTH} levels deep, or contains itself. Send a flatter one.`,
      );
    }
    if (Array.isArray(value)) {
      this.head(ARRAY, value.length);
      for (let index = 0; index < value.length; index++) {
        const item: unknown = value[index];
        if (item === undefined && !(index in value)) this.head(HOLE, 0);
        else this.value(item, depth);
      }
    } else if (isRecord(value)) {
      this.record(value, depth);
    } else if (value instanceof Uint8Array) {
      this.head(BYTES, value.length);
      this.raw(value);
    } else {
      this.head(TYPED, 0);
      this.value(contentOf(value, depth), depth - 1);
    }
  }

  record(value: Record<string, unknown>, depth: number): void {
    const shape = shapeOf(Object.keys(value));
    const { sorted, names } = shape;
    if (names) {
      this.raw(names);
    } else {
      const start = this.overflow ? -1 : this.at;
      this.head(OBJECT, sorted.length);
      for (const name of sorted) this.value(name, depth);
      if (!this.overflow && start >= 0) rememberNames(shape, this.bytes, start, this.at);
    }
    for (let index = 0; index < sorted.length; index++) this.value(value[sorted[index] as string], depth);
  }
}

/** Also the bare objects that query parsers make, and literals from another realm. */
function isRecord(value: object): value is Record<string, unknown> {
  const prototype = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null || Object.getPrototypeOf(prototype) === null;
}

/** A built-in or class instance as its type and plain content. One that may hide state is refused. */
function contentOf(value: object, depth: number): [type: string, content: unknown] {
  const type = Object.prototype.toString.call(value).slice(8, -1);
  if (types.isDate(value)) return [type, value.getTime()];
  if (types.isRegExp(value)) return [type, String(value)];
  if (types.isBoxedPrimitive(value)) return [type, value.valueOf()];
  if (types.isAnyArrayBuffer(value)) return [type, new Uint8Array(value)];
  if (ArrayBuffer.isView(value)) return [type, new Uint8Array(value.buffer, value.byteOffset, value.byteLength)];
  if (value instanceof URLSearchParams) return [type, [...value]];
  if (types.isMap(value) || types.isSet(value)) {
    const writer = new Writer(4 * HEADROOM);
    return [type, Array.from(value as Iterable<unknown>, (member) => writer.fingerprint(member, depth)).sort()];
  }
  if ('toJSON' in value && typeof value.toJSON === 'function') return ['toJSON', value.toJSON()];
  throw setupError(
    `A payload that holds an instance of ${value.constructor?.name} cannot be compared with its retries. ` +
      'Pass plain data, or give the class a toJSON method.',
  );
}

let idleWriter: Writer | undefined;

/** `context` is hashed with the value, and does not count as nesting. */
export function fingerprint(value: unknown, context?: readonly unknown[]): string {
  // Taken, not shared: a getter or a toJSON in the value may call back in here.
  const writer = idleWriter ?? new Writer(65_536);
  idleWriter = undefined;
  const result = context ? writer.fingerprint([context, value], -1) : writer.fingerprint(value, 0);
  idleWriter = writer;
  return result;
}
