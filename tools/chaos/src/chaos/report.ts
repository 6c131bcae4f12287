import type { Violation } from './checker.js';
import { type Exchange, nameOf } from './ledger.js';
import type { ChaosReport, Strike } from './run.js';

export function tally(names: readonly string[]): Record<string, number> {
  const counts: Record<string, number> = {};
  for (const name of names) counts[name] = (counts[name] ?? 0) + 1;
  return counts;
}

function outcomeOf({ status, code }: Exchange): string {
  return status === 0 ? 'no answer' : `${status} ${code ?? ''}`.trim();
}

export function figuresOf({ orders, exchanges, strikes, allowances, violations }: ChaosReport): Record<string, number> {
  return {
    requests: exchanges.length,
    ...tally(exchanges.map(outcomeOf)),
    orders: orders.length,
    faults: strikes.length,
    ...tally(strikes.map(({ name }) => name)),
    ...allowances,
    violations: violations.length,
  };
}

/** The order's history beside the faults of its time, in milliseconds from its first request. */
export function explain({ demand, detail, order }: Violation, strikes: readonly Strike[]): string {
  const start = order.exchanges[0]?.sentAt ?? 0;
  const end = Math.max(...order.exchanges.map(({ doneAt }) => doneAt));
  const span = (from: number, to?: number): string =>
    `${Math.round(from - start)}..${to === undefined ? '' : Math.round(to - start)}`;
  const faults = strikes
    .filter(({ from, to }) => from <= end && to >= start - 5000)
    .map(({ name, from, to }) => `  ${span(from, to)} fault ${name}`);
  const requests = order.exchanges.map((exchange) => {
    const { id, app, sentAt, doneAt, answer, executions = [] } = exchange;
    const runs = executions.map(
      ({ attempt, beganAt, endedAt, failed }) =>
        `; attempt ${attempt} ${failed ? 'failed' : 'ran'} ${span(beganAt, endedAt)}`,
    );
    const origin = answer ? ` made by ${answer.madeBy}` : '';
    return `  ${span(sentAt, doneAt)} request ${id} to ${app.name}: ${outcomeOf(exchange)}${origin}${runs.join('')}`;
  });
  return [`${demand}: ${order.route} ${nameOf(order)}: ${detail}`, ...faults, ...requests].join('\n');
}
