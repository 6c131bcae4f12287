import { createIdempotency } from '@onceward/core';
import { memoryStore } from '@onceward/store-memory';
import { afterEach, expect, test, vi } from 'vitest';
import { refundOnce } from '../src/refunds.js';

const HOUR_MS = 3_600_000;
const order = { orderId: 'order-7', cents: 1200 };

/** A new store for each test, so that no test replays another's result. */
function setUp() {
  const payBack = vi.fn(async () => 'refund-1');
  return { payBack, refund: refundOnce(createIdempotency({ store: memoryStore() }), payBack) };
}

afterEach(() => vi.useRealTimers());

test('a retry gets the first result', async () => {
  const { refund, payBack } = setUp();
  expect([await refund(order), await refund(order)]).toEqual(['refund-1', 'refund-1']);
  expect(payBack).toHaveBeenCalledOnce();
});

test('a duplicate is refused while the first runs', async () => {
  const { refund } = setUp();
  const [first, second] = await Promise.allSettled([refund(order), refund(order)]);
  expect([first, second]).toMatchObject([{ value: 'refund-1' }, { reason: { code: 'in-progress' } }]);
});

test('another amount for the same order is refused', async () => {
  const { refund } = setUp();
  await refund(order);
  await expect(refund({ ...order, cents: 1 })).rejects.toMatchObject({ code: 'mismatch' });
});

test('a refund that failed can be tried again', async () => {
  const { refund, payBack } = setUp();
  payBack.mockRejectedValueOnce(new Error('The provider is down.'));
  await expect(refund(order)).rejects.toThrow('down');
  expect(await refund(order)).toBe('refund-1');
});

test('the result is remembered for a day', async () => {
  vi.useFakeTimers();
  const { refund, payBack } = setUp();
  await refund(order);
  vi.advanceTimersByTime(23 * HOUR_MS);
  await refund(order);
  expect(payBack).toHaveBeenCalledTimes(1);
  vi.advanceTimersByTime(2 * HOUR_MS);
  await refund(order);
  expect(payBack).toHaveBeenCalledTimes(2);
});
