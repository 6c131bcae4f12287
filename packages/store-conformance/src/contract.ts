// The Store interface itself, with no engine in between.
import type { Operation, Outcome, StoredRecord, Write } from '@onceward/core/store';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { HOUR_MS, newId, newWrite, PATIENCE_MS, SEED, type Subject, swapOf } from './subject.js';

const TEN_YEARS_MS = 3650 * 24 * HOUR_MS;

function recordOf({ version, data }: Write): StoredRecord {
  return { version, data, remainingMs: expect.any(Number) };
}

export function testContract(subject: Subject): void {
  describe('reads and swaps', () => {
    it('finds nothing under a new id, and writes nothing where a version was expected', async () => {
      const id = newId();
      expect(await subject.swap(id, newWrite().version, newWrite())).toBeUndefined();
      expect(await subject.swap(id, newWrite().version, undefined)).toBeUndefined();
      expect(await subject.swap(id, undefined, undefined)).toBe('swapped');
      expect(await subject.read(id)).toBeUndefined();
    });

    it('creates, replaces and removes, and every process sees each at once', async () => {
      const [id, first] = await subject.create();
      expect(await subject.read(id, subject.store(1))).toEqual(recordOf(first));
      const second = newWrite('second');
      expect(await subject.swap(id, first.version, second, subject.store(1))).toBe('swapped');
      expect(await subject.read(id, subject.store(2))).toEqual(recordOf(second));
      expect(await subject.swap(id, second.version, undefined, subject.store(2))).toBe('swapped');
      expect(await subject.read(id)).toBeUndefined();
      expect(await subject.swap(id, undefined, newWrite())).toBe('swapped');
    });

    it('answers a failed swap with the record, and leaves that as it was', async () => {
      const [id, write] = await subject.create();
      for (const expected of [undefined, newWrite().version]) {
        expect(await subject.swap(id, expected, newWrite('other', 1))).toEqual(recordOf(write));
        expect(await subject.swap(id, expected, undefined)).toEqual(recordOf(write));
      }
      expect((await subject.read(id))?.remainingMs).toBeGreaterThan(HOUR_MS / 2);
    });

    it('tells apart ids and versions that differ only in case', async () => {
      const stem = newId().slice(1);
      const write = { ...newWrite(), version: 'abcdefghij-_' };
      expect(await subject.swap(`a${stem}`, undefined, write)).toBe('swapped');
      expect(await subject.read(`A${stem}`)).toBeUndefined();
      expect(await subject.swap(`a${stem}`, write.version.toUpperCase(), undefined)).toEqual(recordOf(write));
    });

    it('keeps any text exactly', async () => {
      const awkward = ['', '\0', 'a\0b', ' 1 ', '007', 'NULL', '\\x00', '\'"{,}$1', '\r\n', '\uFEFFé😀'];
      const keeps = async (texts: string[]): Promise<void> => {
        const swaps = texts.map((text) => swapOf(newId(), undefined, newWrite(text)));
        await subject.apply(swaps);
        const found = await subject.apply(swaps.map(({ id }) => ({ kind: 'read', id })));
        expect(found.map((record) => (record as StoredRecord).data)).toEqual(texts);
      };
      const texts = fc.array(fc.string({ unit: 'binary' }), { minLength: 1 });
      await fc.assert(fc.asyncProperty(texts, keeps), { seed: SEED, numRuns: 20, examples: [[awkward]] });
    });

    it('keeps a record of 2 MB', async () => {
      const [id, write] = await subject.create('é😀 0'.repeat(250_000));
      expect((await subject.read(id))?.data === write.data).toBe(true);
    });

    it('answers a mixed batch in order', async () => {
      const made = await Promise.all(Array.from({ length: 20 }, (_, index) => subject.create(`record ${index}`)));
      const cases = made.flatMap(([id, write], index): [Operation, Outcome][] => [
        [{ kind: 'read', id: newId() }, undefined],
        index % 2 ? [swapOf(id, write.version, newWrite()), 'swapped'] : [{ kind: 'read', id }, recordOf(write)],
        [swapOf(newId(), undefined, newWrite()), 'swapped'],
      ]);
      expect(await subject.apply(cases.map(([operation]) => operation))).toEqual(cases.map(([, outcome]) => outcome));
    });

    it.for([1, 12])('lets one of many swaps on a record win, sent in %i batch(es) at once', async (batches) => {
      for (let round = 0; round < 10; round++) {
        const [id, old] = round % 2 ? await subject.create() : [newId(), undefined];
        const writes = Array.from({ length: 24 }, (_, index) => newWrite(`rival ${index}`));
        const size = writes.length / batches;
        const sent = Array.from({ length: batches }, (_, batch) =>
          subject.apply(
            writes.slice(batch * size, (batch + 1) * size).map((write) => swapOf(id, old?.version, write)),
            subject.store(batch),
          ),
        );
        const outcomes = (await Promise.all(sent)).flat();
        const winner = writes[outcomes.indexOf('swapped')] as Write;
        expect(outcomes).toEqual(writes.map((write) => (write === winner ? 'swapped' : recordOf(winner))));
        expect(await subject.read(id)).toEqual(recordOf(winner));
      }
    });

    it('keeps its records when it is closed and used again', async () => {
      const [id, write] = await subject.create();
      await subject.store().close?.();
      expect(await subject.read(id)).toEqual(recordOf(write));
    });

    it('reads and swaps in its form as a cache', async () => {
      const cache = subject.store().asCache?.() ?? subject.store();
      const [id, write] = [newId(), newWrite()];
      expect(await subject.swap(id, undefined, write, cache)).toBe('swapped');
      expect(await subject.swap(id, undefined, newWrite(), cache)).toEqual(recordOf(write));
    });
  });

  describe('expiry', () => {
    it.for([HOUR_MS, TEN_YEARS_MS])('counts down from a time to live of %i ms', async (ttlMs) => {
      const [id] = await subject.create('data', ttlMs);
      const first = (await subject.read(id))?.remainingMs as number;
      expect(first).toBeLessThanOrEqual(ttlMs);
      expect(first).toBeGreaterThan(ttlMs - 2 * PATIENCE_MS);
      await expect
        .poll(async () => (await subject.read(id))?.remainingMs, { timeout: PATIENCE_MS })
        .toBeLessThan(first);
    });

    it('takes the time to live of each swap, longer or shorter', async () => {
      const [id, first] = await subject.create();
      const longer = newWrite('data', 5 * HOUR_MS);
      await subject.swap(id, first.version, longer);
      expect((await subject.read(id))?.remainingMs).toBeGreaterThan(4 * HOUR_MS);
      await subject.swap(id, longer.version, newWrite('data', 1));
      await subject.expiry(id);
    });

    it('treats an expired record as absent', async () => {
      const [id, expired] = await subject.create('data', 1);
      await subject.expiry(id);
      expect(await subject.swap(id, expired.version, newWrite())).toBeUndefined();
      expect(await subject.swap(id, expired.version, undefined)).toBeUndefined();
      const fresh = newWrite('fresh');
      expect(await subject.swap(id, undefined, fresh)).toBe('swapped');
      expect(await subject.read(id)).toEqual(recordOf(fresh));
    });
  });
}
