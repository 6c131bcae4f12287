import { optionChecker, rule, setupError } from '@onceward/core/store';
import type { PoolClient } from 'pg';

/** Applied in order, once each. A released step never changes. */
const MIGRATIONS: readonly ((schema: string) => string)[] = [
  (schema) => `
CREATE TABLE ${schema}.onceward_records (
  id text COLLATE "C" PRIMARY KEY,
  version text NOT NULL,
  data bytea NOT NULL,
  expires_at timestamptz NOT NULL
);
CREATE INDEX onceward_records_expiry ON ${schema}.onceward_records (expires_at);

-- Applies a batch of operations on distinct ids. It is a function so that its plans are kept, also behind PgBouncer.
--   expected[i]  the version to swap out: '' for no record, '?' to read only
--   ttls[i]      milliseconds; 0 removes the record
--   ends[i]      where record i's data ends in payload
-- For each operation that did not swap it gives two int4s: i, and a size, which is -1 if the record is locked and
-- 0 if there is none. Otherwise a float8 of milliseconds left follows, then that many bytes: version, space, data.
-- A writer takes the record's advisory lock or gives up at once, so no open transaction can stall a batch.
CREATE FUNCTION ${schema}.onceward_apply(
  ids text[], expected text[], versions text[], ttls float8[], ends int[], payload bytea
) RETURNS bytea
LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off AS $body$
DECLARE
  instant timestamptz := clock_timestamp();
  answers bytea;
  locked int[];
  locked_ids text[];
  written text[];
BEGIN
  SELECT coalesce(string_agg(int4send(i) || answer, ''), ''),
    array_agg(i) FILTER (WHERE answer IS NULL), array_agg(id) FILTER (WHERE answer IS NULL)
  INTO answers, locked, locked_ids
  FROM (
    SELECT o.i::int, o.id, CASE
      WHEN r.version <> o.version OR r.version IN ('', '?') THEN
        int4send(octet_length(r.version) + 1 + octet_length(r.data))
        || float8send(1000 * date_part('epoch', r.expires_at - instant)) || textsend(r.version || ' ') || r.data
      WHEN r.version IS NULL AND o.version <> '' THEN int4send(0)
      WHEN NOT pg_try_advisory_xact_lock(hashtextextended(o.id, 7303016)) THEN int4send(-1)
    END AS answer
    FROM ROWS FROM (unnest(ids), unnest(expected)) WITH ORDINALITY o (id, version, i)
    LEFT JOIN LATERAL (
      SELECT * FROM ${schema}.onceward_records t WHERE t.id = o.id COLLATE "C" LIMIT 1
    ) r ON r.expires_at > instant
  ) looked_up;
  IF locked IS NULL THEN RETURN answers; END IF;

  -- Another writer may have committed before the locks were taken, so a row that is there is compared again.
  WITH writes AS (
    INSERT INTO ${schema}.onceward_records AS t (id, version, data, expires_at)
    SELECT ids[i], versions[i],
      substring(payload FROM coalesce(ends[i - 1], 0) + 1 FOR ends[i] - coalesce(ends[i - 1], 0)),
      CASE WHEN ttls[i] > 0 THEN instant + ttls[i] * interval '1 millisecond' ELSE '-infinity' END
    FROM unnest(locked) i
    ON CONFLICT (id) DO UPDATE SET version = excluded.version, data = excluded.data, expires_at = excluded.expires_at
    WHERE expected[locked[array_position(locked_ids, t.id)]] = CASE WHEN t.expires_at > instant THEN t.version ELSE '' END
    RETURNING id
  )
  SELECT coalesce(array_agg(id), '{}') INTO written FROM writes;
  IF cardinality(written) < cardinality(locked) THEN
    SELECT answers || string_agg(int4send(i) || int4send(-1), '') INTO answers
    FROM unnest(locked) i WHERE ids[i] <> ALL (written);
  END IF;
  RETURN answers;
END
$body$;`,
];

function quote(schema: string): string {
  if (/[$\0]/.test(schema)) throw setupError('postgresStore: the name of the schema must not contain "$".');
  return `"${schema.replaceAll('"', '""')}"`;
}

export interface MigrationOptions {
  schema?: string | undefined;
  after?: number | undefined;
}

const checkOptions = optionChecker<MigrationOptions>('migrationSql', {
  schema: rule.text,
  after: { expects: 'a version from onceward_migrations', accepts: (after) => /^\d+$/.test(String(after ?? 0)) },
});

/**
 * The SQL that the store would run, for teams that apply their own migrations. `after` is the highest version in
 * `onceward_migrations`, if that table exists already.
 */
export function migrationSql(options: MigrationOptions = {}): string {
  checkOptions(options);
  const { schema = 'public', after = 0 } = options;
  const quoted = quote(schema);
  const steps = MIGRATIONS.map(
    (step, index) => `${step(quoted)}\nINSERT INTO ${quoted}.onceward_migrations VALUES (${index + 1});\n`,
  );
  const ledger = `CREATE TABLE IF NOT EXISTS ${quoted}.onceward_migrations (version int PRIMARY KEY);`;
  return [ledger, ...steps.slice(after)].join('\n');
}

async function versionIn(client: PoolClient, schema: string): Promise<number> {
  const ledger = await client.query(
    "SELECT 1 FROM pg_tables WHERE schemaname = $1 AND tablename = 'onceward_migrations'",
    [schema],
  );
  if (ledger.rows.length === 0) return 0;
  const { rows } = await client.query(`SELECT max(version) AS version FROM ${quote(schema)}.onceward_migrations`);
  const version = Number(rows[0].version);
  if (version > MIGRATIONS.length)
    throw setupError('postgresStore: a later release has migrated this schema. Upgrade.');
  return version;
}

/** Gives the schema's quoted name. Where that is up to date, it needs no right to create anything. */
export async function migrate(client: PoolClient, given: string | undefined): Promise<string> {
  // Where the table already is, so that a schema added to the front of search_path doesn't start a second one.
  const { rows } = await client.query(`SELECT coalesce(
    (SELECT n.nspname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
     WHERE c.oid = to_regclass('onceward_migrations')), current_schema()) AS schema`);
  const schema: string | null = given ?? rows[0].schema;
  if (!schema) throw setupError('postgresStore: search_path names no schema that exists. Set the "schema" option.');
  if ((await versionIn(client, schema)) === MIGRATIONS.length) return quote(schema);

  // Concurrent CREATE TABLE fails even with IF NOT EXISTS, so starting processes take turns.
  await client.query(
    "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(hashtext('onceward_migrations'))",
  );
  const after = await versionIn(client, schema);
  await client.query(`${migrationSql({ schema, after })} COMMIT`).catch((error: Error & { code?: string }) => {
    if (error.code !== '42501' && error.code !== '3F000') throw error;
    throw setupError(`postgresStore: cannot create its table (${error.message}). Mend that, or apply migrationSql().`);
  });
  return quote(schema);
}
