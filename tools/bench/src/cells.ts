import type { Cell, Framework, Scenario, SideName, Size, StoreName } from './cell.js';

const PEERS: Record<StoreName, SideName[]> = {
  memory: ['node-idempotency'],
  redis: ['node-idempotency', 'powertools'],
  sqlite: ['plain SQL'],
  postgres: ['plain SQL'],
};

/** Keeps a turn's records well inside the memory store's default bound. */
const LIMITS: Record<Size, number> = { '200B': 48_000, '10KB': 4800, '500KB': 96 };

type Path = `${Cell['api']}/${StoreName}/${Scenario}/${Size}/${1 | 64}`;
type Draft = Omit<Cell, 'group'>;

function cell(path: Path, target?: number, more: Partial<Cell> = {}, suffix = ''): Draft {
  const [api, store, scenario, size, inFlight] = path.split('/') as [Cell['api'], StoreName, Scenario, Size, string];
  const name = `${api}/${store}/${scenario}${api === 'tokens' ? '' : `/${size}`}/x${inFlight}${suffix}`;
  const peers = api === 'tokens' ? [] : PEERS[store];
  const defaults = { inFlight: Number(inFlight), measure: 'rate', peers, limit: LIMITS[size] } as const;
  return { name, api, store, scenario, size, target, ...defaults, ...more };
}

const withMetrics = (path: Path): Draft => cell(path, undefined, { metrics: true }, '/metrics');

const unbatched = (path: Path, target: number): Draft => cell(path, target, { peers: ['unbatched'] }, '/unbatched');

const trips = (path: Path, target?: number): Draft => cell(path, target, { measure: 'trips', limit: 600 }, '/trips');

function atScale(store: StoreName): Draft {
  const more: Partial<Cell> = { liveRecords: 1_000_000, peers: ['10,000 records'], limit: 4800 };
  return cell(`run/${store}/first/200B/64`, 0.8, more, '/million');
}

function http(api: Framework, store: StoreName, size: Size, inFlight: 1 | 64 = size === '500KB' ? 1 : 64): Draft[] {
  return (['first', 'replay'] as const).map((scenario) => {
    const peers: SideName[] = ['node-idempotency'];
    // Its comparison of large bodies is so slow that it is never the best peer, and a turn would take many seconds.
    const isHopeless = scenario === 'replay' && size !== '200B';
    if (api === 'express' && store === 'memory' && !isHopeless) peers.push('express-idempotency');
    return cell(`${api}/${store}/${scenario}/${size}/${inFlight}`, 2, { measure: 'cpu', peers });
  });
}

const everySize = (api: Framework): Draft[] => [
  ...http(api, 'memory', '200B'),
  ...http(api, 'memory', '200B', 1),
  ...http(api, 'memory', '10KB'),
  ...http(api, 'memory', '500KB'),
  ...http(api, 'redis', '200B'),
];

const GROUPS: Record<string, Draft[]> = {
  'Calls in memory': [
    cell('run/memory/first/200B/64', 2),
    cell('run/memory/replay/200B/64', 2),
    cell('run/memory/first/10KB/64', 1.3),
    cell('run/memory/replay/10KB/64', 1.3),
    cell('run/memory/first/500KB/1'),
    cell('run/memory/replay/500KB/1'),
    cell('run/memory/storm/200B/64'),
    withMetrics('run/memory/first/200B/64'),
  ],
  'Calls on Redis': [
    cell('run/redis/first/200B/64', 2),
    cell('run/redis/replay/200B/64', 2),
    cell('run/redis/first/200B/1', 1),
    cell('run/redis/replay/200B/1', 1.8),
    cell('run/redis/first/10KB/64', 1.3),
    cell('run/redis/replay/10KB/64', 1.3),
    cell('run/redis/first/500KB/1'),
    cell('run/redis/storm/200B/64'),
    withMetrics('run/redis/first/200B/64'),
    withMetrics('run/redis/replay/200B/64'),
  ],
  'Calls on SQL': [
    cell('run/postgres/first/200B/64', 4),
    cell('run/postgres/replay/200B/64', 8),
    unbatched('run/postgres/first/200B/64', 4),
    unbatched('run/postgres/replay/200B/64', 8),
    cell('transact/postgres/first/200B/64'),
    cell('run/sqlite/first/200B/64', 8),
    cell('run/sqlite/replay/200B/64'),
    unbatched('run/sqlite/first/200B/64', 8),
    cell('transact/sqlite/first/200B/64'),
  ],
  Tokens: [cell('tokens/redis/issue/200B/64'), cell('tokens/redis/consume/200B/64', undefined, { limit: 2400 })],
  'Round trips': [
    trips('run/redis/first/200B/1'),
    trips('run/redis/replay/200B/1'),
    trips('tokens/redis/issue/200B/1', 2),
    trips('tokens/redis/consume/200B/1', 2),
  ],
  'Record size': [cell('run/redis/first/200B/64', 1, { measure: 'bytes', limit: 1020 }, '/bytes')],
  Express: everySize('express'),
  Fastify: everySize('fastify'),
  Fetch: [...http('fetch', 'memory', '200B'), ...http('fetch', 'memory', '10KB')],
  'A million live records': [atScale('memory'), atScale('redis'), atScale('sqlite'), atScale('postgres')],
};

export const CELLS: Cell[] = Object.entries(GROUPS).flatMap(([group, drafts]) =>
  drafts.map((draft) => ({ ...draft, group })),
);
