// Judges one order from the ledger. A fault in progress excuses nothing: each allowance needs evidence
// that the very process concerned had died, stalled or failed to reach the store, at the time that matters.
import { type AppLife, type Exchange, type Execution, nameOf, type Order } from './ledger.js';
import { LEASE_MS, STORE_TIMEOUT_MS } from './terms.js';

export type Demand = 'one-execution' | 'one-commit' | 'one-answer' | 'not-stuck' | 'own-answer';

export interface Violation {
  demand: Demand;
  detail: string;
  order: Order;
}

/** How often the contract's allowances were needed. */
export interface Allowances {
  takeovers: number;
  /** Takeovers of work that had begun and not failed, so that it did run twice. */
  ranAgain: number;
  /** Orders whose first answer could not be stored, and which later got another. */
  unstoredAnswers: number;
}

interface Run extends Execution {
  request: Exchange;
}

type Complain = (demand: Demand, detail: string) => void;

const HALF_LEASE_MS = LEASE_MS / 2;

function troubled(app: AppLife, from: number, to: number): boolean {
  const died = app.diedAt !== undefined && app.diedAt <= to;
  return died || app.troubles.some(([start, end]) => start <= to && end >= from);
}

/** By then the owner had stored its result or released its key, unless it was in trouble. */
function settledAt({ request, endedAt = Number.POSITIVE_INFINITY }: Run): number {
  return request.status === 0 ? (request.returnedAt ?? endedAt + HALF_LEASE_MS) : request.doneAt;
}

/** Whether its answer may have gone out without the store having it. */
function maybeUnstored(run: Run): boolean {
  return troubled(run.request.app, run.endedAt ?? run.beganAt, settledAt(run));
}

function isStored(run: Run): boolean {
  return run.request.answer?.madeBy === run.request.id && !maybeUnstored(run);
}

function checkExecutions(runs: Run[], complain: Complain): void {
  for (const [index, later] of runs.entries()) {
    for (const earlier of runs.slice(0, index)) {
      const pair = `requests ${earlier.request.id} and ${later.request.id}`;
      if (earlier.attempt === later.attempt) {
        const released = earlier.failed && (earlier.endedAt as number) <= later.beganAt;
        if (!released) complain('one-execution', `${pair} both ran as attempt ${later.attempt}`);
        continue;
      }
      const [owner, taker] = earlier.attempt < later.attempt ? [earlier, later] : [later, earlier];
      if (owner.failed) continue;
      const { app, sentAt } = owner.request;
      if (taker.beganAt < sentAt + LEASE_MS) {
        complain('one-execution', `${pair}: a takeover before a lease had passed`);
      } else if (!troubled(app, sentAt + HALF_LEASE_MS, taker.beganAt + HALF_LEASE_MS)) {
        complain('one-execution', `${pair}: a takeover from an owner that was alive and in touch`);
      } else if (isStored(owner)) {
        complain('one-execution', `${pair}: a takeover of work whose result was stored`);
      }
    }
  }
}

function checkCommits({ route, commits }: Order, answers: Set<number>, complain: Complain): void {
  if (commits.length > 1) complain('one-commit', `committed by requests ${commits.join(' and ')}`);
  if (route !== 'orders' && answers.size > 0 && commits.length === 0) complain('one-commit', 'answered, with no row');
  if (route === 'transfers' && [...answers].some((madeBy) => madeBy !== commits[0])) {
    complain('one-answer', 'an answer of a transaction that did not commit');
  }
}

/** `in-progress` needs an owner at work, or one that died or was cut off no more than a lease ago. */
function mayBeHeld(refused: Exchange, order: Order, runs: Run[]): boolean {
  const { sentAt, doneAt } = refused;
  if (runs.some((run) => isStored(run) && run.request.doneAt < sentAt)) return false;
  const since = sentAt - LEASE_MS - STORE_TIMEOUT_MS;
  const deadBefore = ({ diedAt = Number.POSITIVE_INFINITY }: AppLife): boolean => diedAt < since;
  const contenders = order.exchanges.filter((other) => other.sentAt <= doneAt && !deadBefore(other.app));
  if (runs.some((run) => contenders.includes(run.request) && settledAt(run) >= sentAt)) return true;
  // A replay or a refusal shows that a request never held the key, unless its process stalled and lost it.
  const mayHaveClaimed = (other: Exchange): boolean =>
    !!other.executions || ![201, 409, 422].includes(other.status) || troubled(other.app, other.sentAt, other.doneAt);
  // The claim of a client that hung up may still await its reply. The store error that shows this comes later.
  const knownBy = (other: Exchange): number =>
    other.status === 0 && !other.executions ? Math.max(doneAt, other.doneAt + HALF_LEASE_MS) : doneAt;
  const holds = (other: Exchange): boolean =>
    Math.max(other.doneAt, other.returnedAt ?? 0) >= sentAt || troubled(other.app, since, knownBy(other));
  if (contenders.some((other) => other !== refused && mayHaveClaimed(other) && holds(other))) return true;
  // After an outage, a takeover waits half a lease.
  return troubled(refused.app, sentAt - HALF_LEASE_MS, doneAt);
}

function checkExchange(exchange: Exchange, order: Order, runs: Run[], complain: Complain): void {
  const { id, status, code, answer, altered } = exchange;
  if (answer) {
    const made = runs.some(({ request, failed }) => request.id === answer.madeBy && failed === false);
    if (altered) complain('own-answer', `request ${id} had another body, and got an answer`);
    else if (answer.order !== nameOf(order)) complain('own-answer', `request ${id} got the answer of ${answer.order}`);
    else if (!made) complain('own-answer', `request ${id} got an answer that no successful execution made`);
    else if (order.route !== 'transfers' && exchange.replayed === (answer.madeBy === id)) {
      complain('own-answer', `request ${id} has the wrong Idempotent-Replayed header`);
    }
  } else if (code === 'in-progress') {
    if (!mayBeHeld(exchange, order, runs)) complain('not-stuck', `request ${id} was refused, with no owner`);
  } else {
    // A transaction can fail at its BEGIN, before the work has written to the ledger.
    const ran = exchange.executions !== undefined || order.route === 'transfers';
    const expected = code === 'store-unavailable' || (code === 'failed' && ran) || (code === 'mismatch' && altered);
    if (status !== 0 && !expected) complain('one-answer', `request ${id} got ${status} ${code}`);
  }
}

export function check(orders: readonly Order[]): { violations: Violation[]; allowances: Allowances } {
  const violations: Violation[] = [];
  const allowances: Allowances = { takeovers: 0, ranAgain: 0, unstoredAnswers: 0 };
  for (const order of orders) {
    const complain: Complain = (demand, detail) => void violations.push({ demand, detail, order });
    const runs = order.exchanges
      .flatMap((request) => request.executions?.map((execution) => ({ ...execution, request })) ?? [])
      .sort((first, second) => first.beganAt - second.beganAt);
    const answers = new Set(order.exchanges.flatMap(({ answer }) => answer?.madeBy ?? []));

    // A transaction that rolled back has had no effect, so there only commits count.
    if (order.route !== 'transfers') {
      checkExecutions(runs, complain);
      if (runs.filter(({ failed }) => !failed).length > 1) allowances.ranAgain++;
    }
    checkCommits(order, answers, complain);
    if (answers.size > 1) {
      const stored = [...answers].filter((id) => !runs.some((run) => run.request.id === id && maybeUnstored(run)));
      if (stored.length > 1) complain('one-answer', `the answers of requests ${stored.join(' and ')}`);
      else allowances.unstoredAnswers++;
    }
    for (const exchange of order.exchanges) checkExchange(exchange, order, runs, complain);
    if (order.abandoned) complain('not-stuck', 'no answer, long after the last fault');
    if (runs.some(({ attempt }) => attempt > 1)) allowances.takeovers++;
  }
  return { violations, allowances };
}
