// A token is two records. One says that it was issued, never changes, and expires with it. The other is an ordinary
// record of the machine, made when the token is spent. Releasing that one makes the token good again.
import { randomBytes } from 'node:crypto';
import { type Call, type Refusal, type Verdict, verdictOn } from './engine/call.js';
import type { Engine } from './engine/engine.js';
import { read } from './engine/link.js';
import { type Sighting, sight, Writer } from './engine/writer.js';
import { type ErrorCode, storeFailure } from './errors.js';
import { digest, Kind, recordId, scopeText } from './format/identity.js';
import { notKept } from './format/values.js';
import { type Event, leaseLeftMs, NO_POINTS, processing } from './machine.js';
import { optionChecker, rule } from './rules.js';
import type { StoredRecord } from './store/contract.js';

export interface TokenOptions {
  /** The caller's id, or `'shared'`. A token is good only for the scope that it was issued to. No id is an error. */
  scope: string | number | bigint | null | undefined;
}

export interface IssueOptions extends TokenOptions {
  /** Default: 10 minutes. */
  ttlMs?: number | undefined;
}

export interface Tokens {
  issue(options: IssueOptions): Promise<string>;
  /** Whether the token could be spent now. It spends nothing. */
  check(token: string, options: TokenOptions): Promise<boolean>;
  /** True for exactly one caller. */
  consume(token: string, options: TokenOptions): Promise<boolean>;
}

const DEFAULT_TTL_MS = 600_000;
const TOKEN = /^[\w-]{22}$/;
const NO_REQUEST = digest('token');

const checkIssue = optionChecker<IssueOptions>('tokens.issue', { scope: rule.anything, ttlMs: rule.lifetime });
const checkUse = optionChecker<TokenOptions>('tokens', { scope: rule.anything });

export function spentId(engine: Engine, scope: string, token: string): string {
  return recordId(engine.namespace, Kind.spent, scope, '', token);
}

function issuedId(engine: Engine, scope: string, token: string): string {
  return recordId(engine.namespace, Kind.issued, scope, '', token);
}

/** Both of a token's records, in one round trip. Text that is no token costs the store nothing. */
async function lookUp(engine: Engine, scope: string, token: unknown): Promise<[StoredRecord?, Sighting?]> {
  engine.assertOpen();
  if (typeof token !== 'string' || !TOKEN.test(token)) return [];
  const { send } = engine.link;
  const [issued, spent] = await Promise.all([
    read(send, issuedId(engine, scope, token)),
    read(send, spentId(engine, scope, token)),
  ]);
  return [issued, spent && sight(spent)];
}

/** A spent token's record must outlive the token. */
function spentTtlMs(issued: StoredRecord, { ttlMs, leaseMs }: Call['terms']): number {
  return Math.max(ttlMs, Math.ceil(issued.remainingMs) + leaseMs);
}

/** Writes a completed record where there is none. Of all who try, one succeeds. */
async function createOnce(engine: Engine, id: string, ttlMs: number, undoIfInDoubt: boolean): Promise<boolean> {
  const { link, backlog, terms } = engine;
  const writer = new Writer(id);
  const event: Event = { type: 'complete', held: processing(NO_REQUEST, 1, ttlMs, NO_POINTS), result: notKept() };
  // A caller that is told of a failure has not won, so the token must not stay spent.
  const remove = async (): Promise<void> => {
    const record = await read(link.send, id);
    if (!record?.version.startsWith(writer.owner)) return;
    await link.send({ kind: 'swap', id, expected: record.version, next: undefined });
  };
  const undo = undoIfInDoubt ? () => backlog.undo(remove, terms.leaseMs) : undefined;
  return (await writer.drive(event, link.send, undefined, undo)) === 'done';
}

export function createTokens(engine: Engine): Tokens {
  const { telemetry } = engine;
  return {
    async issue(options) {
      checkIssue(options);
      engine.assertOpen();
      const token = randomBytes(16).toString('base64url');
      const id = issuedId(engine, scopeText(options.scope), token);
      if (!(await createOnce(engine, id, options.ttlMs ?? DEFAULT_TTL_MS, false))) {
        throw storeFailure('it holds a record under a new random id');
      }
      telemetry.count('tokenGenerated');
      return token;
    },

    async check(token, options) {
      checkUse(options);
      const [issued, spent] = await lookUp(engine, scopeText(options.scope), token);
      return issued !== undefined && (spent === undefined || spent.state.phase === 'released');
    },

    async consume(token, options) {
      checkUse(options);
      const scope = scopeText(options.scope);
      const [issued, spent] = await lookUp(engine, scope, token);
      const won =
        issued !== undefined &&
        spent === undefined &&
        (await createOnce(engine, spentId(engine, scope, token), spentTtlMs(issued, engine.terms), true));
      if (won) telemetry.count('tokenValidated');
      else telemetry.count('tokenRejected', issued || spent ? 'token-used' : 'token-invalid');
      return won;
    },
  };
}

function refusal(code: ErrorCode): Refusal {
  return { kind: 'refusal', code };
}

/** Admits a request that spends `token`. With `replay`, a repeat of the request that spent it gets the first answer. */
export async function admitWithToken(engine: Engine, call: Call, token: string, replay: boolean): Promise<Verdict> {
  const [issued, spent] = await lookUp(engine, call.scope, token);
  let verdict: Verdict;
  if (spent?.state.phase === 'completed') verdict = verdictOn(spent.state, call);
  else if (issued)
    verdict = await engine.admit({ ...call, terms: { ...call.terms, ttlMs: spentTtlMs(issued, call.terms) } });
  else verdict = refusal(spent && leaseLeftMs(spent) > 0 ? 'in-progress' : 'token-invalid');

  if (verdict.kind === 'refusal' && verdict.phase === 'processing') verdict = refusal('in-progress');
  const isSpent = verdict.kind === 'replay' || (verdict.kind === 'refusal' && verdict.phase === 'completed');
  if (isSpent && !replay) verdict = refusal('token-used');

  if (verdict.kind === 'run') engine.telemetry.count('tokenValidated');
  else if (verdict.kind === 'refusal') engine.telemetry.count('tokenRejected', verdict.code);
  return verdict;
}
