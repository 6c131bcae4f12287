import { type Attempt, type Idempotency, IdempotencyError } from '@onceward/core';
import { DelayedError, type Job, type Processor, UnrecoverableError } from 'bullmq';

export interface Receipt {
  orderId: string;
  email: string;
  cents: number;
}

/** Gives the message's id. A provider that honours `key` also covers a crash between sending and the record. */
export type Mailer = (receipt: Receipt, key: string) => Promise<string>;

const ASK_AGAIN_MS = 1000;

/** Mails one receipt for each order, however often the queue delivers its job. */
export function receiptProcessor(idempotency: Idempotency, mail: Mailer): Processor<Receipt, string> {
  return async (job: Job<Receipt, string>, token?: string): Promise<string> => {
    const receipt = job.data;
    try {
      // The key is the order's id and not the job's, so a job that was added twice is covered too.
      return await idempotency.run(
        { name: 'send-receipt', key: receipt.orderId, payload: receipt },
        (attempt: Attempt): Promise<string> => mail(receipt, attempt.downstreamKey('mail')),
      );
    } catch (error) {
      if (!(error instanceof IdempotencyError)) throw error;
      if (error.code === 'in-progress' || error.code === 'store-unavailable') {
        // The other delivery may still fail, so this one waits its turn. A delay spends none of the job's attempts.
        await job.moveToDelayed(Date.now() + ASK_AGAIN_MS, token);
        throw new DelayedError();
      }
      throw new UnrecoverableError(`${error.code}: ${error.message}`);
    }
  };
}
