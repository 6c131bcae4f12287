// Finding and removing one record, for support and for disputes.
import { scopeIn } from './calls.js';
import { heartbeatOf } from './engine/claim.js';
import type { Engine } from './engine/engine.js';
import { read } from './engine/link.js';
import { sight } from './engine/writer.js';
import { setupError } from './errors.js';
import { decodeAnswer } from './format/answers.js';
import { Kind, keyText, recordId, routeName, scopeText } from './format/identity.js';
import { decodeValue } from './format/values.js';
import { leaseLeftMs } from './machine.js';
import { optionChecker, rule } from './rules.js';
import { ID_LENGTH } from './store/contract.js';
import { spentId } from './tokens.js';

type Id = string | number | bigint;

/** Names a record as its request did. */
export type Locator =
  /** A call to `run`, `transact` or `join`. */
  | { name: string; key: Id; scope?: Id }
  /** A header key, or a business key with its `route`, as in `'POST /orders/7/pay'`. */
  | { key: Id; scope: Id; route?: string }
  | { token: string; scope: Id }
  /** The `id` of an event. */
  | { id: string };

export interface Inspection {
  /** `lapsed`: its owner has died. `released`: the work failed after a takeover or a recovery point. */
  readonly state: 'processing' | 'lapsed' | 'released' | 'completed';
  readonly attempt: number;
  readonly expiresInMs: number;
  readonly recoveryPoints: readonly string[];
  /** The value, or `{ status, headers, body }` of an HTTP answer. Absent unless one was kept. */
  readonly result?: unknown;
}

interface AnyLocator {
  id?: string;
  name?: string;
  route?: string;
  token?: string;
  key?: unknown;
  scope?: unknown;
}

const RECORD_ID = new RegExp(String.raw`^[\w-]{${ID_LENGTH}}$`);

const checkLocator = optionChecker<AnyLocator>('inspect and forget', {
  id: { expects: 'the id of an event', accepts: (id) => typeof id === 'string' && RECORD_ID.test(id) },
  name: rule.text,
  route: { expects: "a method and a path, as in 'POST /pay'", accepts: (route) => /^\w+ +\//.test(String(route)) },
  token: rule.text,
  key: rule.anything,
  scope: rule.anything,
});

function idOf(engine: Engine, locator: AnyLocator): string {
  checkLocator(locator);
  const { id, name, route, token } = locator;
  if (id) return id;
  if (token) return spentId(engine, scopeText(locator.scope), token);
  const key = keyText(locator.key);
  if (name) return recordId(engine.namespace, Kind.call, scopeIn(locator), name, key);
  if (!('scope' in locator))
    throw setupError('inspect and forget: give the "name" of a call or the "scope" of a route.');
  if (!route) return recordId(engine.namespace, Kind.header, scopeIn(locator), '', key);
  const [method = '', path = ''] = route.split(/ +(.*)/);
  return recordId(engine.namespace, Kind.business, scopeIn(locator), routeName(method, path), key);
}

export async function inspect(engine: Engine, locator: Locator): Promise<Inspection | undefined> {
  const id = idOf(engine, locator);
  engine.assertOpen();
  const record = (await read(engine.link.send, id)) ?? (engine.fallback && (await read(engine.fallback.send, id)));
  if (!record) return undefined;
  const seen = sight(record);
  const { phase, number, points, result } = seen.state;
  const lapsed = phase === 'processing' && leaseLeftMs(seen) === 0 && !(await heartbeatOf(engine.link, id, seen));
  const inspection: Inspection = {
    state: lapsed ? 'lapsed' : phase,
    attempt: number,
    expiresInMs: Math.round(record.remainingMs),
    recoveryPoints: points.map(([name]) => name),
  };
  if (phase !== 'completed') return inspection;
  const plain = engine.sealer.open(id, result);
  if (plain[0] === 'n') return inspection;
  return { ...inspection, result: plain[0] === 'h' ? decodeAnswer(plain) : decodeValue(plain) };
}

/** Copies go first: if that fails, the record is still whole and the caller tries again. */
export async function forget(engine: Engine, locator: Locator): Promise<boolean> {
  const id = idOf(engine, locator);
  engine.assertOpen();
  await engine.cache?.evict(id);
  const wasInFallback = await engine.fallback?.overwrite(id);
  return (await engine.link.overwrite(id)) || wasInFallback === true;
}
