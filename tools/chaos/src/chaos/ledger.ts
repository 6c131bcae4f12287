// What really happened, kept apart from the store under test.
import { openSync, readFileSync, writeSync } from 'node:fs';
import type { Answer, Route } from './terms.js';

/** A line in an app's own file. */
export type Entry =
  | [type: 'began', at: number, request: number, attempt: number]
  | [type: 'ended', at: number, request: number, succeeded: boolean]
  | [type: 'returned', at: number, request: number]
  | [type: 'store-error', at: number]
  | [type: 'stalled', at: number, since: number];

export interface Execution {
  attempt: number;
  beganAt: number;
  /** Absent if its process died first. */
  endedAt?: number;
  failed?: boolean;
}

/** One HTTP request, as its client saw it. */
export interface Exchange {
  id: number;
  app: AppLife;
  sentAt: number;
  /** When the answer came, or the client gave up. */
  doneAt: number;
  /** 0 without an answer. */
  status: number;
  code?: string | undefined;
  answer?: Answer;
  replayed?: boolean;
  /** It reuses the key with another body. */
  altered: boolean;
  executions?: Execution[];
  /** When `idempotency.transact` returned. It holds its claim while it waits for a connection, before the work. */
  returnedAt?: number;
}

export interface Order {
  user: string;
  key: string;
  route: Route;
  exchanges: Exchange[];
  /** Its client ran out of patience, long after the last fault. */
  abandoned?: boolean;
  /** For each row in the database, the request that wrote it. */
  commits: number[];
}

/** One process, from its start to its death. */
export interface AppLife {
  name: string;
  /** Store errors (instants) and pauses of the process. */
  troubles: [from: number, to: number][];
  diedAt?: number;
}

export const nameOf = ({ user, key }: Pick<Order, 'user' | 'key'>): string => `${user}/${key}`;

/** Each write reaches the kernel before it returns, so SIGKILL loses none. */
export function ledgerWriter(path: string): (...entry: Entry) => void {
  const file = openSync(path, 'a');
  return (...entry) => void writeSync(file, `${JSON.stringify(entry)}\n`);
}

/** Adds an app's file to what the clients saw. `exchanges` is indexed by request id. */
export function readLedger(path: string, app: AppLife, exchanges: readonly Exchange[]): void {
  for (const line of readFileSync(path, 'utf8').split('\n').slice(0, -1)) {
    const entry: Entry = JSON.parse(line);
    if (entry[0] === 'store-error') app.troubles.push([entry[1], entry[1]]);
    else if (entry[0] === 'stalled') app.troubles.push([entry[2], entry[1]]);
    else if (entry[0] === 'returned') (exchanges[entry[2]] as Exchange).returnedAt = entry[1];
    else {
      const exchange = exchanges[entry[2]] as Exchange;
      exchange.executions ??= [];
      if (entry[0] === 'began') exchange.executions.push({ attempt: entry[3], beganAt: entry[1] });
      else Object.assign(exchange.executions.at(-1) as Execution, { endedAt: entry[1], failed: !entry[3] });
    }
  }
}
