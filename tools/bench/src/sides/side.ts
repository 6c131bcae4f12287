export type Payload = Record<string, unknown>;

/** Does the work for the sample at `index`, and counts that it did. */
export type Work = (index: number) => Payload | Promise<Payload>;

/** One library, set up to protect one `Work`. */
export interface Caller {
  call(key: string, payload: Payload, index: number): Promise<unknown>;
  /** Whether an error is this library's way to say that the key is being worked on. */
  isInProgress(error: unknown): boolean;
  /** Empties a store that lives in this process. */
  empty?(): void;
}

/** The user's own row, in the `transact` cells. Both databases accept these statements. */
export const LEDGER = {
  create: 'CREATE TABLE ledger (entry text NOT NULL)',
  insert: "INSERT INTO ledger VALUES ('paid')",
};
