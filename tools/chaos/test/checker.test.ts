// Histories that lie just inside and just outside each allowance. The lease is 2,000 ms.
import { expect, test } from 'vitest';
import { check } from '../dist/chaos/checker.js';
import type { AppLife, Exchange } from '../dist/chaos/ledger.js';

const healthy: AppLife = { name: 'healthy', troubles: [] };
const cutOff = (from: number, to: number): AppLife => ({ name: 'cut off', troubles: [[from, to]] });
const dead = (diedAt: number): AppLife => ({ name: 'dead', troubles: [], diedAt });

/** A request whose id is the time at which it was sent. */
function request(at: number, app: AppLife, rest: Partial<Exchange>): Exchange {
  return { id: at, app, sentAt: at, doneAt: at + 10, status: 0, altered: false, ...rest };
}
function answered(at: number, app: AppLife, attempt: number) {
  const executions = [{ attempt, beganAt: at + 1, endedAt: at + 5, failed: false }];
  return request(at, app, { status: 201, answer: { order: 'u/k', madeBy: at }, replayed: false, executions });
}
function failed(at: number, endedAt: number) {
  const executions = [{ attempt: 1, beganAt: at + 1, endedAt, failed: true }];
  return request(at, healthy, { status: 500, code: 'failed', executions });
}
const unfinished = (app: AppLife) => request(0, app, { executions: [{ attempt: 1, beganAt: 1 }] });
const refused = (at: number, app = healthy) => request(at, app, { status: 409, code: 'in-progress' });

test.each([
  ['a run after a failure', [failed(0, 5), answered(20, healthy, 1)], []],
  ['a run beside one that fails later', [failed(0, 50), answered(20, healthy, 1)], ['one-execution']],
  ['a takeover from a dead owner', [unfinished(dead(5)), answered(2100, healthy, 2)], []],
  ['a takeover within the lease', [unfinished(dead(5)), answered(1900, healthy, 2)], ['one-execution']],
  ['a takeover reported as attempt 1', [unfinished(dead(5)), answered(2100, healthy, 1)], ['one-execution']],
  ['a takeover from a frozen owner', [unfinished(cutOff(5, 3000)), answered(2100, healthy, 2)], []],
  [
    'a takeover from an owner that recovered',
    [unfinished(cutOff(5, 500)), answered(2100, healthy, 2)],
    ['one-execution'],
  ],
  ['a new answer after an unstored one', [answered(0, cutOff(7, 3000), 1), answered(2100, healthy, 2)], []],
  [
    'a new answer after a stored one',
    [answered(0, dead(100), 1), answered(2100, healthy, 2)],
    ['one-execution', 'one-answer'],
  ],
  ['a 409 within a dead owner’s lease', [unfinished(dead(5)), refused(1900)], []],
  ['a 409 past it', [unfinished(dead(5)), refused(3000)], ['not-stuck']],
  ['a 409 past it, just after an outage', [unfinished(dead(5)), refused(3000, cutOff(2500, 2500))], []],
  ['a 409 while a claimant is frozen', [{ ...refused(0, cutOff(5, 3000)), doneAt: 3010 }, refused(50)], []],
  ['a 409 before the claim of a client that hung up times out', [request(0, cutOff(510, 510), {}), refused(50)], []],
  ['a 409 after a hang-up, with no store error near', [request(0, cutOff(1500, 1500), {}), refused(50)], ['not-stuck']],
  ['two 409s that only have each other', [refused(0), refused(5)], ['not-stuck', 'not-stuck']],
  ['a 409 after the answer', [answered(0, healthy, 1), refused(11)], ['not-stuck']],
  ['a 409 after a failure', [failed(0, 5), refused(11)], ['not-stuck']],
  ['a 422 for the same body', [request(0, healthy, { status: 422, code: 'mismatch' })], ['one-answer']],
])('%s', (_, exchanges, demands) => {
  const { violations } = check([{ user: 'u', key: 'k', route: 'orders', exchanges, commits: [] }]);
  expect(violations.map(({ demand }) => demand)).toEqual(demands);
});
