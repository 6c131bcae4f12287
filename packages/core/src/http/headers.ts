import type { Answer, HeaderValue } from '../format/answers.js';

/** An answer's headers as a framework reports them, with names in lower case. */
export type HeaderSet = Readonly<Record<string, string | number | readonly string[] | undefined>>;

/** They belong to one caller's session, or to one connection. */
const NEVER_STORED = new Set([
  'set-cookie',
  'date',
  'content-length',
  'transfer-encoding',
  'connection',
  'keep-alive',
  'trailer',
  'upgrade',
  'idempotent-replayed',
]);

function textOf(value: NonNullable<HeaderSet[string]>): HeaderValue {
  return typeof value === 'object' ? value.map(String) : String(value);
}

/** Takes note of what middleware has set so far. `headers` must be a copy already; lists in it may be live. */
export function baselineOf(headers: Record<string, HeaderSet[string]>): HeaderSet {
  for (const name in headers) {
    const value = headers[name];
    if (typeof value === 'object') headers[name] = [...value];
  }
  return headers;
}

/** What the handler did to the headers. The rest is made afresh for a retry. A removed header is an empty list. */
export function handlerHeaders(baseline: HeaderSet, now: HeaderSet): Answer['headers'] {
  const headers: Answer['headers'] = {};
  for (const name in now) {
    const value = now[name];
    const before = baseline[name];
    if (value === undefined || NEVER_STORED.has(name)) continue;
    if (before === undefined || String(before) !== String(value)) headers[name] = textOf(value);
  }
  for (const name in baseline) if (now[name] === undefined && !NEVER_STORED.has(name)) headers[name] = [];
  return headers;
}

interface HeaderTarget {
  set(name: string, value: HeaderValue): unknown;
  remove(name: string): unknown;
}

export function applyHeaders(headers: HeaderSet, target: HeaderTarget): void {
  for (const name in headers) {
    const value = textOf(headers[name] ?? []);
    if (typeof value === 'string' || value.length > 0) target.set(name, value);
    else target.remove(name);
  }
}

/** Takes back the handler's headers, so that another answer can go out in place of its own. */
export function restoreHeaders(baseline: HeaderSet, now: HeaderSet, target: HeaderTarget): void {
  for (const name in now) target.remove(name);
  applyHeaders(baseline, target);
}

/** The number of body bytes after which a client has the whole answer, where the head says so. */
export function declaredLength(status: number, headers: HeaderSet): number {
  if (status === 204 || status === 205 || status === 304) return 0;
  return Number(headers['content-length'] ?? Number.POSITIVE_INFINITY);
}
