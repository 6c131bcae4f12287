import { AsyncResource } from 'node:async_hooks';
import { ignore, setupError } from '@onceward/core/store';
import type { PoolClient } from 'pg';
import { effectOf } from './statements.js';

/** What `query` takes first, if not text: a config, a cursor or a stream. */
interface Statement {
  text?: string;
  cursor?: Statement;
  callback?: unknown;
  submit?: unknown;
}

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
      const statement: Statement = typeof args[0] === 'string' ? { text: args[0] } : Object(args[0]);
      const text = statement.text ?? statement.cursor?.text;
      // A statement that is given by its name alone may be anything.
      const effect = text === undefined ? 'writes' : effectOf(text);
      if (effect === 'ends-transaction') this.misuse ??= endedByWork();
      if (this.misuse) return refuse(statement, args, this.misuse);
      if (this.isOver)
        return refuse(statement, args, setupError('This transaction is over. Await every query within its work.'));
      if (effect === 'writes') onWrite();
      // A write from a callback then counts for the step that made this query.
      const bound = args.map((arg) => (typeof arg === 'function' ? AsyncResource.bind(arg as () => void) : arg));
      return Reflect.apply(client.query, client, bound);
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
function refuse(statement: Statement, args: readonly unknown[], error: Error): unknown {
  const callback = args.find((arg) => typeof arg === 'function') ?? statement.callback;
  if (typeof callback === 'function') return process.nextTick(callback, error);
  if (statement.submit) throw error;
  return Promise.reject(error);
}
