import { AsyncLocalStorage } from 'node:async_hooks';

export interface Step {
  /** It has written through the transaction, so a rollback takes part of what it did. */
  hasWritten: boolean;
}

/** An attempt's transaction while it is open. It tells the steps that write through it from those that run beside it. */
export class OpenTransaction {
  /** The work of a synchronous store is running, so nothing that starts now can be awaited. */
  isInSynchronousWork = false;
  #steps: AsyncLocalStorage<readonly Step[]> | undefined = undefined;

  readonly noteWrite = (): void => {
    for (const step of this.#steps?.getStore() ?? []) step.hasWritten = true;
  };

  enter<T>(synchronous: boolean, work: () => T): T {
    this.isInSynchronousWork = synchronous;
    try {
      return work();
    } finally {
      this.isInSynchronousWork = false;
    }
  }

  follow<T>(step: Step, work: () => T | PromiseLike<T>): Promise<T> {
    this.#steps ??= new AsyncLocalStorage();
    // Awaited within, because an ORM's builder sends its query only then.
    return this.#steps.run([...(this.#steps.getStore() ?? []), step], async () => await work());
  }

  close(): void {
    // Before Node 24, a storage that is left enabled slows every promise of the process.
    this.#steps?.disable();
  }
}
