import { describe, expect, it } from 'vitest';
import { answerOf, instanceOn, newId, newWrite, PATIENCE_MS, type Subject, swapOf } from './subject.js';

export function testTransactions(subject: Subject): void {
  describe('transactions', () => {
    it('are whole or undone, or else refused before any work', async () => {
      const { transactions } = subject.store();
      const call = { name: 'conformance', key: newId() };
      let runs = 0;
      const transact = (process: number): Promise<unknown> =>
        answerOf(instanceOn(subject.store(process)).transact(call, () => ++runs));
      const answers = [await transact(0), await transact(1), runs];
      expect(answers).toEqual(transactions ? [1, 1, 1] : ['invalid-setup', 'invalid-setup', 0]);
      if (!transactions) return;

      const [id, write] = [newId(), newWrite()];
      const failure = new Error('the work failed');
      const fail = (outcome: unknown): never => {
        expect(outcome).toBe('swapped');
        throw failure;
      };
      const undone = transactions.run((_, apply) => {
        const outcome = apply(swapOf(id, undefined, write));
        return transactions.synchronous ? fail(outcome) : Promise.resolve(outcome).then(fail);
      }, PATIENCE_MS);
      await expect(undone).rejects.toBe(failure);
      expect(await subject.read(id, subject.store(1))).toBeUndefined();

      expect(await transactions.run((_, apply) => apply(swapOf(id, undefined, write)), PATIENCE_MS)).toBe('swapped');
      expect((await subject.read(id, subject.store(1)))?.version).toBe(write.version);
    });
  });
}
