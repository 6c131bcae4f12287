import { element, plural } from './dom.js';
import type { Lane, Run, Try } from './run.js';
import type { Scenario } from './scenarios.js';

const MOST_LABELLED_LANES = 4;

/** `made`, the orders that the database gained, is known once the run is over. */
export function drawRun(card: HTMLElement, scenario: Scenario, run: Run, made?: number): void {
  const tries = run.lanes.flatMap((lane: Lane): Try[] => lane.tries);
  const lastMs = Math.max(1, ...tries.map(({ end }: Try): number => end ?? run.now));
  const spanMs = Math.ceil((lastMs * 1.02) / 500) * 500;

  const bar = ({ start, end = run.now, tone, label }: Try): HTMLElement => {
    const drawn = element('span', `bar ${tone}`);
    drawn.title = label;
    drawn.style.left = `${(100 * start) / spanMs}%`;
    drawn.style.width = `${(100 * (end - start)) / spanMs}%`;
    return drawn;
  };
  const track = (lane: Lane): HTMLElement => element('div', 'track', ...lane.tries.map(bar));
  const rows =
    run.lanes.length > MOST_LABELLED_LANES
      ? [
          element('span', '', `${run.lanes.length} copies`),
          element('div', 'crowd', ...run.lanes.map(track)),
          tally(tries),
        ]
      : run.lanes.flatMap((lane: Lane): HTMLElement[] => [element('span', '', lane.name), track(lane), story(lane)]);
  const axis = element('div', 'axis', element('span', '', '0'), element('span', '', `${spanMs / 1000} s`));

  card.replaceChildren(
    element(
      'div',
      'heading',
      element('h3', '', scenario.title),
      element('small', 'muted', run.guarded ? 'protection on' : 'protection off'),
      made === undefined ? element('span', 'verdict pending', 'running') : verdict(tries.length, made),
    ),
    element('div', 'lanes', ...rows, axis),
    element('p', 'lesson', run.guarded ? scenario.on : scenario.off),
  );
}

function verdict(requests: number, made: number): HTMLElement {
  const text = `${plural(requests, 'request')} → ${plural(made, 'order')}`;
  return element('span', made === 1 ? 'verdict ran' : 'verdict twice', text);
}

function story({ tries }: Lane): HTMLElement {
  const steps = tries.flatMap(({ tone, label }: Try): (string | Node)[] => [' → ', element('b', tone, label)]);
  return element('div', 'outcomes', ...steps.slice(1));
}

function tally(tries: Try[]): HTMLElement {
  const kinds = new Map(tries.map(({ label, tone }: Try): [string, string] => [label, tone]));
  const lines = [...kinds].map(([label, tone]: [string, string]): HTMLElement => {
    const count = tries.filter((one: Try): boolean => one.label === label).length;
    return element('b', tone, `${count} × ${label}`);
  });
  return element('div', 'outcomes tally', ...lines);
}
