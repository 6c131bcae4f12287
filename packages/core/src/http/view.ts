import type { Maybe } from '../maybe.js';

/** A body as it came, or as the app's parser left it. */
export type Body = { readonly bytes: Uint8Array } | { readonly parsed: unknown; readonly files?: unknown };

/** What the HTTP rules need to know of a request, in any framework. */
export interface RequestView {
  readonly method: string;
  /** The whole path and query, as sent. */
  readonly url: string;
  /** `name` is in lower case. A header that came more than once gives a list. */
  header(name: string): string | readonly string[] | undefined;
  /** Leaves the body for the handler to read. Throws `request-too-large` past `maxBytes`. */
  body(maxBytes: number): Maybe<Body>;
  /** Whether there is a body that no parser has read yet. */
  isUnparsed(): boolean;
  hasHungUp(): boolean;
}

export function singleHeader(view: RequestView, name: string): string | undefined {
  const value = view.header(name);
  return typeof value === 'string' ? value : value?.[0];
}

export function pathOf(url: string): string {
  const mark = url.indexOf('?');
  return mark < 0 ? url : url.slice(0, mark);
}
