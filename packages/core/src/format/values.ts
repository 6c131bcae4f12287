// The stored form of a result starts with a letter: `j` JSON, `d` devalue (for what JSON would change),
// `h` an HTTP answer, `n` not kept, `s` sealed.
import { parse, stringify } from 'devalue';
import { IdempotencyError, unreadable } from '../errors.js';
import { MAX_DEPTH } from './fingerprint.js';
import { parseStored } from './record.js';

export function notKept(firstStatus?: number): string {
  return `n${firstStatus ?? ''}`;
}

export function throwIfNotKept(result: string): void {
  if (result[0] !== 'n') return;
  throw new IdempotencyError('result-not-kept', undefined, { firstStatus: Number(result.slice(1)) || undefined });
}

export function exceeds(text: string, maxBytes: number): boolean {
  return text.length * 3 > maxBytes && Buffer.byteLength(text) > maxBytes;
}

/** Never throws, because the work has already succeeded. `onLoss` hears why a value can't be kept. */
export function encodeValue(value: unknown, maxBytes: number, onLoss?: (reason: unknown) => void): string {
  try {
    const isJson = survivesJson(value, 0);
    const text = isJson ? JSON.stringify(value) : escapeLoneSurrogates(stringify(value, REDUCERS));
    if (!exceeds(text, maxBytes)) return (isJson ? 'j' : 'd') + text;
    onLoss?.(new RangeError(`The result is larger than maxResultBytes (${maxBytes}).`));
  } catch (reason) {
    onLoss?.(reason);
  }
  return notKept();
}

export function decodeValue(result: string): unknown {
  if (result[0] === 'j') return parseStored(JSON.parse, result.slice(1));
  if (result[0] === 'd') return parseStored((text) => parse(text, REVIVERS), result.slice(1));
  throwIfNotKept(result);
  throw unreadable('its result is not a value');
}

function survivesJson(value: unknown, depth: number): boolean {
  if (typeof value === 'string' || typeof value === 'boolean' || value === null) return true;
  if (typeof value === 'number') return Number.isFinite(value) && !Object.is(value, -0);
  if (typeof value !== 'object' || depth > MAX_DEPTH) return false;
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length; index++) if (!survivesJson(value[index], depth + 1)) return false;
    return !('toJSON' in value);
  }
  if (Object.getPrototypeOf(value) !== Object.prototype) return false;
  for (const name in value) {
    const member = (value as Record<string, unknown>)[name];
    if (typeof member !== 'string' && !survivesJson(member, depth + 1)) return false;
  }
  return true;
}

function escapeLoneSurrogates(json: string): string {
  return json.isWellFormed() ? json : json.replace(/\p{Surrogate}/gu, (unit) => JSON.stringify(unit).slice(1, -1));
}

function ownBytes(view: ArrayBufferView): ArrayBufferLike {
  return view.buffer.slice(view.byteOffset, view.byteOffset + view.byteLength);
}

type ViewType = new (buffer: ArrayBuffer) => ArrayBufferView;

function byName<Type extends { name: string }>(...types: Type[]): Map<string, Type> {
  return new Map(types.map((type) => [type.name, type]));
}

const VIEWS = byName<ViewType>(
  ...[Int8Array, Uint8Array, Uint8ClampedArray, Int16Array, Uint16Array, Int32Array, Uint32Array],
  ...[Float32Array, Float64Array, BigInt64Array, BigUint64Array, DataView],
);
const ERRORS = byName<ErrorConstructor>(Error, EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError);

const REDUCERS = {
  // A view keeps its own bytes only: the rest of its buffer may be other requests' data.
  Buffer: (value: unknown) => Buffer.isBuffer(value) && ownBytes(value),
  View: (value: unknown) =>
    ArrayBuffer.isView(value) && VIEWS.has(value.constructor.name) && [value.constructor.name, ownBytes(value)],
  Error: (value: unknown) =>
    value instanceof Error &&
    ERRORS.get(value.constructor.name) === value.constructor && [
      value.constructor.name,
      value.message,
      'cause' in value ? { cause: value.cause } : {},
      { ...value },
    ],
  // devalue refuses a member named __proto__, which JSON.parse makes from ordinary input.
  Entries: (value: unknown) =>
    typeof value === 'object' &&
    value !== null &&
    Object.hasOwn(value, '__proto__') && [Object.getPrototypeOf(value) === null, Object.entries(value)],
};

const REVIVERS = {
  Buffer: (bytes: ArrayBuffer) => Buffer.from(bytes),
  View: ([type, bytes]: [string, ArrayBuffer]) => new (VIEWS.get(type) as ViewType)(bytes),
  Error(payload: [type: string, message: string, options?: ErrorOptions, members?: object]): object {
    const [type, message, options, members] = payload;
    const error = revivedFrom(payload, () => new (ERRORS.get(type) as ErrorConstructor)(message));
    if (options && 'cause' in options) define(error, 'cause', options.cause, false);
    return Object.assign(error, members);
  },
  Entries(payload: [bare: boolean, entries?: [string, unknown][]]): object {
    const object = revivedFrom(payload, () => (payload[0] ? Object.create(null) : {}));
    for (const [name, value] of payload[1] ?? []) define(object, name, value, true);
    return object;
  },
};

const revived = new WeakMap<object, object>();

/** In a cycle devalue revives one payload twice, at first unfinished. Both must give the same object. */
function revivedFrom(payload: object, create: () => object): object {
  if (!revived.has(payload)) revived.set(payload, create());
  return revived.get(payload) as object;
}

function define(object: object, name: string, value: unknown, enumerable: boolean): void {
  Object.defineProperty(object, name, { value, enumerable, writable: true, configurable: true });
}
