import type { Idempotency } from '@onceward/core';

export interface Refund {
  orderId: string;
  cents: number;
}

export type Refunder = (refund: Refund) => Promise<string>;

/** It is handed its instance, so that production can give it Postgres and a test can give it memory. */
export function refundOnce(idempotency: Idempotency, payBack: Refunder): Refunder {
  return (refund: Refund): Promise<string> =>
    idempotency.run({ name: 'refund', key: refund.orderId, payload: refund }, (): Promise<string> => payBack(refund));
}
