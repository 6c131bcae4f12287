import { describe } from 'vitest';
import { testContract } from './contract.js';
import { testLifecycle } from './lifecycle.js';
import { testRaces } from './races.js';
import { type OpenStore, Subject } from './subject.js';
import { testTransactions } from './transactions.js';

export type { OpenStore } from './subject.js';

const TEST_TIMEOUT_MS = 120_000;

/**
 * Declares the vitest suite that every store passes. `open` is called once for each process that the suite imitates,
 * so the stores that it gives must share their records. Ids are random: the storage need not be empty.
 *
 * @example
 * describeStore('myStore', () => myStore({ client }));
 */
export function describeStore(name: string, open: OpenStore): void {
  describe(`${name} conforms`, { timeout: TEST_TIMEOUT_MS }, () => {
    const subject = new Subject(open);
    testContract(subject);
    testTransactions(subject);
    testRaces(subject);
    testLifecycle(subject);
  });
}
