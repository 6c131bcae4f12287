import type { Profiler } from 'node:inspector';

export interface Profiling {
  startProfile(): Promise<void>;
  stopProfile(): Promise<Profiler.Profile>;
}

/** Waiting for a turn, and making its keys, are no part of what is measured. */
const UNMEASURED = ['(idle)', 'keysFor'];

/** The functions with the most self time, as lines to print. */
export function topFunctions({ nodes, samples = [] }: Profiler.Profile, count: number): string[] {
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const labels = new Map<number, string>();
  const label = (id: number): void => {
    const { callFrame, children = [] } = byId.get(id) as Profiler.ProfileNode;
    const { functionName, url, lineNumber } = callFrame;
    if (UNMEASURED.includes(functionName)) return;
    const place = url && `${url.replace(/^.*\/(node_modules|packages|tools)\//, '')}:${lineNumber + 1}`;
    labels.set(id, `${functionName || '(anonymous)'}  ${place}`);
    children.forEach(label);
  };
  label((nodes[0] as Profiler.ProfileNode).id);

  const hits = new Map<string, number>();
  const measured = samples.flatMap((id) => labels.get(id) ?? []);
  for (const name of measured) hits.set(name, (hits.get(name) ?? 0) + 1);
  return [...hits]
    .sort(([, a], [, b]) => b - a)
    .slice(0, count)
    .map(([name, own]) => `${((100 * own) / measured.length).toFixed(1).padStart(6)}%  ${name}`);
}
