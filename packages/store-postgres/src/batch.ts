import type { Apply, Operation, Outcome, StoredRecord } from '@onceward/core/store';
import { explain } from './errors.js';

/** What the store needs of a transaction: a `pg` client has it, and so does a one-line wrapper around an ORM's. */
export interface Queryable {
  query(sql: string, values: unknown[]): Promise<{ rows: unknown[] }>;
}

const LOCKED = -1;

/** Ids and versions are base64url, so quotes alone make them safe in an array literal. */
function textArray(items: readonly string[]): string {
  return `{"${items.join('","')}"}`;
}

function valuesFor(operations: readonly Operation[]): unknown[] {
  const writes = operations.map((operation) => (operation.kind === 'swap' ? operation.next : undefined));
  const text = writes.map((write) => write?.data ?? '').join('');
  // Bytes, because `text` takes no NUL and depends on the database's encoding.
  const payload = Buffer.from(text);
  const isAscii = payload.length === text.length;
  let end = 0;
  const ends = writes.map((write) => {
    if (write) end += isAscii ? write.data.length : Buffer.byteLength(write.data);
    return end;
  });
  return [
    textArray(operations.map(({ id }) => id)),
    textArray(operations.map((operation) => (operation.kind === 'swap' ? (operation.expected ?? '') : '?'))),
    textArray(writes.map((write) => write?.version ?? '')),
    `{${writes.map((write) => write?.ttlMs ?? 0).join()}}`,
    `{${ends.join()}}`,
    payload,
  ];
}

/** Reads what `onceward_apply` gives. One value costs the driver far less than a row for each record. */
function outcomesIn(answers: Buffer, count: number): Outcome[] {
  const outcomes = new Array<Outcome>(count).fill('swapped');
  for (let at = 0; at < answers.length; ) {
    const index = answers.readInt32BE(at) - 1;
    const size = answers.readInt32BE(at + 4);
    at += 8;
    if (size <= 0) {
      outcomes[index] = size === LOCKED ? 'busy' : undefined;
      continue;
    }
    const text = answers.toString('utf8', at + 8, at + 8 + size);
    const space = text.indexOf(' ');
    outcomes[index] = {
      version: text.slice(0, space),
      data: text.slice(space + 1),
      remainingMs: answers.readDoubleBE(at),
    };
    at += 8 + size;
  }
  return outcomes;
}

/** A later operation on an id that the batch already has is answered from the first. If it could swap, it comes again. */
function following(first: Operation, firstOutcome: Outcome, operation: Operation): Outcome {
  let record = firstOutcome as StoredRecord | undefined;
  if (firstOutcome === 'swapped' && first.kind === 'swap') {
    record = first.next && { version: first.next.version, data: first.next.data, remainingMs: first.next.ttlMs };
  }
  return firstOutcome === 'busy' || (operation.kind === 'swap' && operation.expected === record?.version)
    ? 'busy'
    : record;
}

/** Runs a batch as one statement. */
export async function applyBatch(
  client: Queryable,
  schema: string,
  operations: readonly Operation[],
): Promise<Outcome[]> {
  // Reads go apart from swaps: a read is never busy, and never stands in for a swap.
  const places = new Map<string, number>();
  const distinct: Operation[] = [];
  const placeOf = operations.map((operation) => {
    if (operation.kind === 'read') return distinct.push(operation) - 1;
    const place = places.get(operation.id) ?? distinct.push(operation) - 1;
    places.set(operation.id, place);
    return place;
  });
  const { rows } = await client
    .query(
      // As text, so that no type parser of the user's can get in the way.
      `SELECT encode(${schema}.onceward_apply($1, $2, $3, $4, $5, $6), 'base64') AS answers`,
      valuesFor(distinct),
    )
    .catch(explain);
  const outcomes = outcomesIn(Buffer.from((rows[0] as { answers: string }).answers, 'base64'), distinct.length);
  if (distinct.length === operations.length) return outcomes;
  return operations.map((operation, index) => {
    const place = placeOf[index] as number;
    const first = distinct[place] as Operation;
    return first === operation ? outcomes[place] : following(first, outcomes[place], operation);
  });
}

export function applyIn(tx: Queryable, schema: string): Apply {
  return async (operation) => (await applyBatch(tx, schema, [operation]))[0];
}
