/** Runs `work` with a signal that aborts after `ms` or with `parent`. Leaves no timer or listener behind. */
export async function withTimeout<T>(
  ms: number,
  parent: AbortSignal | undefined,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  parent?.throwIfAborted();
  const controller = new AbortController();
  const follow = (): void => controller.abort(parent?.reason);
  const timer = setTimeout((): void => controller.abort(new DOMException('Time ran out.', 'TimeoutError')), ms);
  parent?.addEventListener('abort', follow);
  try {
    // The race keeps the limit even when `work` ignores its signal.
    return await new Promise<T>((resolve: (value: T) => void, reject: (reason: unknown) => void): void => {
      controller.signal.addEventListener('abort', (): void => reject(controller.signal.reason));
      work(controller.signal).then(resolve, reject);
    });
  } finally {
    clearTimeout(timer);
    parent?.removeEventListener('abort', follow);
  }
}

export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  signal?.throwIfAborted();
  await new Promise<void>((resolve: () => void): void => {
    const wake = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', wake);
      resolve();
    };
    const timer = setTimeout(wake, ms);
    signal?.addEventListener('abort', wake);
  });
  signal?.throwIfAborted();
}
