import { setTimeout as sleep } from 'node:timers/promises';

type Truthy<T> = Exclude<T, false | 0 | '' | null | undefined>;

/** Polls until `condition` gives a truthy value, and returns it. A throw counts as "not yet". */
export async function until<T>(condition: () => T | Promise<T>, timeoutMs = 45_000): Promise<Truthy<T>> {
  const deadline = performance.now() + timeoutMs;
  let cause: unknown;
  do {
    try {
      const value = await condition();
      if (value) return value as Truthy<T>;
    } catch (error) {
      cause = error;
    }
    await sleep(20);
  } while (performance.now() < deadline);
  throw new Error(`Still not true after ${timeoutMs} ms: ${condition}`, { cause });
}
