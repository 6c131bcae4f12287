import { IdempotencyError } from '../errors.js';
import type { RequestView } from './view.js';

const KEY = /^[\x20-\x7e]{1,255}$/;
/** A structured-field string, with any parameters after it. */
const QUOTED = /^"((?:[^"\\]|\\["\\])*)"(?:;[^,]*)?$/;

function parseKey(text: string): string {
  const key = text[0] === '"' ? QUOTED.exec(text)?.[1]?.replace(/\\(.)/g, '$1') : text;
  if (key === undefined || !KEY.test(key)) throw new IdempotencyError('key-invalid');
  return key;
}

/** The one key in the headers `names`, which are in lower case. */
export function headerKey(view: RequestView, names: readonly string[]): string | undefined {
  let key: string | undefined;
  for (const name of names) {
    const value = view.header(name);
    if (value === undefined) continue;
    for (const text of typeof value === 'string' ? [value] : value) {
      const parsed = parseKey(text);
      if (key !== undefined && parsed !== key) {
        throw new IdempotencyError('key-invalid', 'The request has more than one idempotency key. Send just one.');
      }
      key = parsed;
    }
  }
  return key;
}
