import type { Server } from 'node:http';
import type { Plan } from '../cell.js';
import type { Payload } from '../sides/side.js';

/** One route, `POST /orders`, behind the plan's side. */
export interface App {
  /** Not yet listening. */
  server: Server;
  /** Empties a store that lives in this process. */
  empty?(): void;
}

/** Gives the result for the sample that a request names in `X-Sample`, and counts that it did. */
export type Handle = (sample: unknown, body: unknown) => Payload;

export type MakeApp = (plan: Plan, handle: Handle) => Promise<App>;

export const scope = (): string => 'user-1';

/** What the glue around `@node-idempotency/core` keeps beside the text of the body. */
export type Head = { status: number; type: string };
