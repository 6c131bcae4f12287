import type { Operation, Outcome, StoredRecord } from '@onceward/core/store';

/** What the store needs of a transaction: a `pg` client has it, and so does a one-line wrapper around an ORM's. */
export interface Queryable {
  query(sql: string, values: unknown[]): Promise<{ rows: unknown[] }>;
}

interface Row {
  n: number;
  found_version: string | null;
  found_data: Buffer | null;
  remaining_ms: number | null;
}

const LOCKED = -1;

/** Ids and versions are base64url, so quotes alone make them safe in an array literal. */
function textArray(items: readonly string[]): string {
  return `{"${items.join('","')}"}`;
}

function valuesFor(operations: readonly Operation[]): unknown[] {
  const writes = operations.map((operation) => (operation.kind === 'swap' ? operation.next : undefined));
  let end = 0;
  const ends = writes.map((write) => {
    end += write ? Buffer.byteLength(write.data) : 0;
    return end;
  });
  return [
    textArray(operations.map(({ id }) => id)),
    textArray(operations.map((operation) => (operation.kind === 'swap' ? (operation.expected ?? '') : '?'))),
    textArray(writes.map((write) => write?.version ?? '')),
    `{${writes.map((write) => write?.ttlMs ?? 0).join()}}`,
    `{${ends.join()}}`,
    // Bytes, because `text` takes no NUL and depends on the database's encoding.
    Buffer.from(writes.map((write) => write?.data ?? '').join('')),
  ];
}

function outcomeOf({ found_version: version, found_data: data, remaining_ms: remainingMs }: Row): Outcome {
  if (Number(remainingMs) === LOCKED) return 'busy';
  return version === null ? undefined : { version, data: String(data), remainingMs: Number(remainingMs) };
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
  const { rows } = await client.query(
    `SELECT * FROM ${schema}.onceward_apply($1, $2, $3, $4, $5, $6)`,
    valuesFor(distinct),
  );
  const outcomes = distinct.map((): Outcome => 'swapped');
  for (const row of rows as Row[]) outcomes[row.n - 1] = outcomeOf(row);
  return operations.map((operation, index) => {
    const place = placeOf[index] as number;
    const first = distinct[place] as Operation;
    return first === operation ? outcomes[place] : following(first, outcomes[place], operation);
  });
}
