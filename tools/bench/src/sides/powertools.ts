import {
  IdempotencyAlreadyInProgressError,
  IdempotencyConfig,
  makeIdempotent,
} from '@aws-lambda-powertools/idempotency';
import { CachePersistenceLayer } from '@aws-lambda-powertools/idempotency/cache';
import { createClient } from '@redis/client';
import type { Plan } from '../cell.js';
import type { Caller, Work } from './side.js';

/**
 * At its defaults it hashes the whole first argument, so key and payload together name a record. Its own payload
 * check is no use on Redis: a completed record has lost the payload's hash, and every replay is then refused.
 */
export async function powertoolsCaller({ address }: Plan, work: Work): Promise<Caller> {
  const client = await createClient({ url: address }).connect();
  const config = new IdempotencyConfig({});
  // Without a Lambda context it logs on every call, and takes work in progress for an orphan.
  config.registerLambdaContext({ getRemainingTimeInMillis: () => 30_000 } as never);
  const protectedWork = makeIdempotent(async (_event: object, index: number) => work(index), {
    persistenceStore: new CachePersistenceLayer({ client }),
    config,
  });
  return {
    call: (key, payload, index) => protectedWork({ key, payload }, index),
    isInProgress: (error) => error instanceof IdempotencyAlreadyInProgressError,
  };
}
