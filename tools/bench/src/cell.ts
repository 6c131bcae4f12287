export type StoreName = 'memory' | 'redis' | 'sqlite' | 'postgres';
export type Framework = 'express' | 'fastify' | 'fetch';
export type Size = '200B' | '10KB' | '500KB';
export type Scenario = 'first' | 'replay' | 'storm' | 'issue' | 'consume';

/** Operations a second; server µs added to a request; Redis round trips for each operation; Redis bytes a record. */
export type Measure = 'rate' | 'cpu' | 'trips' | 'bytes';

export type SideName =
  | 'onceward'
  | 'node-idempotency'
  | 'powertools'
  | 'express-idempotency'
  | 'plain SQL'
  | 'unbatched'
  | 'bare route'
  | '10,000 records';

/** One comparison. Its name is what `--only` matches. */
export interface Cell {
  name: string;
  group: string;
  api: 'run' | 'transact' | 'tokens' | Framework;
  store: StoreName;
  scenario: Scenario;
  /** Of the payload, and of the result. */
  size: Size;
  inFlight: number;
  measure: Measure;
  peers: SideName[];
  /** The most operations in one turn. */
  limit: number;
  metrics?: boolean;
  /** How many records Onceward's store holds before a turn. */
  liveRecords?: number;
  /** The least advantage over the best peer or, in a cell without peers, the highest figure. */
  target?: number;
}

/** All that a side's process is told. */
export interface Plan {
  cell: Cell;
  side: SideName;
  /** The URL of its server, or the path of its SQLite file. */
  address: string;
  samplesFile: string;
}

/** What one turn used (seconds, µs of CPU, round trips or bytes), and for how many operations. */
export interface Turn {
  amount: number;
  operations: number;
}

/** A store that costs nothing to empty is emptied before each turn that writes to it. */
export function startsEmpty({ store, scenario, liveRecords }: Cell): boolean {
  return (store === 'memory' || store === 'redis') && scenario !== 'replay' && !liveRecords;
}
