import type { Order } from '../orders.js';
import { element, find } from './dom.js';
import { Run } from './run.js';
import { type Scenario, scenarios } from './scenarios.js';
import { drawRun } from './timeline.js';

interface Ledger {
  count: number;
  latest: Order[];
  chargedCents: number;
}

const MOST_RUNS_SHOWN = 4;

const buttons = scenarios.map((scenario: Scenario): HTMLElement => {
  const button = element('button', 'card', element('b', '', scenario.title), element('small', '', scenario.hint));
  button.addEventListener('click', (): Promise<void> => play(scenario).catch(showTrouble));
  return button;
});
find('#scenarios').append(...buttons);

async function play(scenario: Scenario): Promise<void> {
  const card = element('article', 'card');
  let painter: ReturnType<typeof setInterval> | undefined;
  for (const button of buttons) button.toggleAttribute('disabled', true);
  try {
    const before = await refresh();
    const run = new Run(find<HTMLInputElement>('#protection').checked);
    painter = setInterval((): void => drawRun(card, scenario, run), 40);
    drawRun(card, scenario, run);
    find('#timeline').prepend(card);
    find('#timeline').children[MOST_RUNS_SHOWN]?.remove();
    card.scrollIntoView({ block: 'nearest', behavior: 'smooth' });
    await scenario.play(run);
    drawRun(card, scenario, run, (await refresh()) - before);
  } catch (error) {
    card.remove();
    throw error;
  } finally {
    clearInterval(painter);
    for (const button of buttons) button.toggleAttribute('disabled', false);
  }
}

/** Shows the server's own orders and counters, and returns how many orders it has. */
async function refresh(): Promise<number> {
  const [ledger, counters] = await Promise.all([read<Ledger>('/orders'), read<Record<string, number>>('/counters')]);
  find('#trouble').hidden = true;
  find('#order-count').textContent = String(ledger.count);
  find('#charged').textContent = dollars(ledger.chargedCents);
  find('#orders').replaceChildren(...ledger.latest.map(orderRow));
  for (const cell of document.querySelectorAll<HTMLElement>('[data-counter]')) {
    cell.textContent = String(counters[`idempotency.${cell.dataset.counter}`] ?? 0);
  }
  return ledger.count;
}

async function read<Value>(path: string): Promise<Value> {
  return (await fetch(path)).json();
}

function orderRow({ id, item, quantity, cents }: Order): HTMLElement {
  return element(
    'li',
    '',
    element('span', 'muted', `#${id}`),
    `${quantity} × ${item}`,
    element('b', '', dollars(cents)),
  );
}

function dollars(cents: number): string {
  return `$${(cents / 100).toLocaleString('en-US')}`;
}

function showTrouble(): void {
  Object.assign(find('#trouble'), { hidden: false, textContent: 'The shop is not answering. Is it still running?' });
}

// Orders also come from elsewhere: curl, the checkout form, another tab.
async function follow(): Promise<void> {
  await refresh().catch(showTrouble);
  setTimeout(follow, 1000);
}
await follow();
