// The four ways to name a request: a header, its own content, a business key or a token.
import type { Call } from '../engine/call.js';
import { IdempotencyError, setupError } from '../errors.js';
import { Kind, keyText, recordId, routeName } from '../format/identity.js';
import { chain, type Maybe } from '../maybe.js';
import type { Terms } from '../options.js';
import type { HttpOptions } from './options.js';
import type { Snapshot } from './snapshot.js';
import { pathOf, type RequestView } from './view.js';

export type KeyOption<Request> = NonNullable<HttpOptions<Request>['key']>;

export const TOKEN_HEADER = 'x-idempotency-token';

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

/** A key that may depend on the body. Empty if the request has none. */
export function contentKey<Request>(
  option: KeyOption<Request>,
  request: Request,
  view: RequestView,
  snapshot: Snapshot,
): Maybe<string> {
  if (option === 'derived') return snapshot.fingerprint;
  if (typeof option === 'function') {
    return chain(option(request) as Maybe<unknown>, (key) => {
      if (key !== undefined && key !== null && key !== '') return keyText(key);
      if (!view.isUnparsed()) return '';
      throw setupError(
        '"key" gave nothing, and the body has not been parsed yet. Put the body parser before Onceward.',
      );
    });
  }
  const [token = '', ...others] = new Set([view.header(TOKEN_HEADER) ?? [], snapshot.formToken || []].flat());
  // Two tokens are no token. Text that can't be one is refused like any unknown token.
  return typeof token === 'string' && others.length === 0 ? token.trim() : '?';
}

export function callFor<Request>(
  namespace: string,
  option: KeyOption<Request>,
  view: RequestView,
  { scope, key, fingerprint, terms }: { scope: string; key: string; fingerprint: string; terms: Terms },
): Call {
  const path = pathOf(view.url);
  const isToken = option === 'token';
  // Tokens are also issued outside HTTP, where the shared scope goes by its name.
  const owner = isToken ? scope || 'shared' : scope;
  const id =
    typeof option === 'function'
      ? recordId(namespace, Kind.business, owner, routeName(view.method, path), key)
      : recordId(namespace, isToken ? Kind.spent : Kind[option], owner, '', key);
  return {
    id,
    name: `${view.method} ${path}`,
    // A token that is not spent is a credential, so it stays out of logs.
    key: isToken ? id : key,
    scope: owner,
    fingerprint,
    terms,
    needsStore: isToken,
    derived: option === 'derived',
    caller: view,
  };
}
