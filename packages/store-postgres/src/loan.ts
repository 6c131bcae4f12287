import { ignore, setupError } from '@onceward/core/store';
import type { PoolClient } from 'pg';

const ENDS_TRANSACTION = /^\s*(?:COMMIT|END|ABORT|ROLLBACK(?!\s+(?:WORK\s+|TRANSACTION\s+)?TO\b))\b/i;
const WRITES = /\b(?:INSERT|(?<!FOR |KEY )UPDATE|DELETE|MERGE|TRUNCATE|COPY|CALL)\b/i;

export function endedByWork(): Error {
  return setupError('The work must not end its own transaction. Leave that to Onceward, or use idempotency.join.');
}

/**
 * A client as the work of `transact` gets it. A query outside the transaction would commit without the record, or
 * land in the next borrower's transaction, so it is refused.
 */
export class Loan {
  readonly tx: PoolClient;
  /** Set once the work has tried to end the transaction. */
  misuse: Error | undefined;
  isOver = false;

  constructor(client: PoolClient, onWrite: () => void) {
    const query = (...args: unknown[]): unknown => {
      const [statement] = args as [string | { text?: string } | undefined];
      const text = (typeof statement === 'string' ? statement : statement?.text) ?? '';
      if (ENDS_TRANSACTION.test(text)) this.misuse ??= endedByWork();
      if (this.misuse) return refuse(args, this.misuse);
      if (this.isOver) return refuse(args, setupError('This transaction is over. Await every query within its work.'));
      if (WRITES.test(text)) onWrite();
      return Reflect.apply(client.query, client, args);
    };
    // An ORM that is given the client releases it after each query.
    const own = { query, release: ignore };
    const holderOf = (name: PropertyKey): object => (Object.hasOwn(own, name) ? own : client);
    this.tx = new Proxy(client, {
      get: (_, name) => Reflect.get(holderOf(name), name),
      set: (_, name, value) => Reflect.set(holderOf(name), name, value),
    });
  }
}

/** In the way that this form of `query` reports errors. A cursor or a stream has no other than a throw. */
function refuse(args: readonly unknown[], error: Error): unknown {
  const callback = args.at(-1);
  if (typeof callback === 'function') return process.nextTick(callback, error);
  if ('submit' in Object(args[0])) throw error;
  return Promise.reject(error);
}
