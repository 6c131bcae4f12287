/** A value, or a promise of one. It lets one piece of logic serve both synchronous and networked stores. */
export type Maybe<T> = T | Promise<T>;

export function isPending<T>(value: Maybe<T>): value is Promise<T> {
  return typeof value === 'object' && value !== null && typeof (value as Promise<T>).then === 'function';
}

/** `then`, without a promise or a tick when the value is already there. */
export function chain<T, U>(value: Maybe<T>, next: (value: T) => Maybe<U>): Maybe<U> {
  return isPending(value) ? value.then(next) : next(value);
}

/** `try` and `catch` around work that may be synchronous or not. */
export function rescue<T, U>(work: () => Maybe<T>, recover: (error: unknown) => Maybe<U>): Maybe<T | U> {
  try {
    const value = work();
    return isPending(value) ? value.then(undefined, recover) : value;
  } catch (error) {
    return recover(error);
  }
}

/** Both at once, as `then` with two functions: one promise fewer on a hot path. */
export function settle<T, U>(work: () => Maybe<T>, next: (value: T) => U, recover: (error: unknown) => U): Maybe<U> {
  let value: Maybe<T>;
  try {
    value = work();
  } catch (error) {
    return recover(error);
  }
  return isPending(value) ? value.then(next, recover) : next(value);
}

export function ignore(): undefined {
  return undefined;
}
