import { createClient, newKey } from '@onceward/client';
import type { Run } from './run.js';

export interface Scenario {
  title: string;
  hint: string;
  /** What the outcome means, with protection on and off. */
  on: string;
  off: string;
  play(run: Run): Promise<unknown>;
}

const order = (item: string, quantity = 1): { key: string; json: object } => ({
  key: newKey(),
  json: { item, quantity },
});

export const scenarios: Scenario[] = [
  {
    title: 'Place an order',
    hint: 'One request, with a new key',
    on: 'A new key: the shop takes the payment, makes the order and keeps its answer.',
    off: 'While nothing is repeated, nothing goes wrong.',
    play: (run: Run): Promise<void> => run.send('Order', order('Teapot')),
  },
  {
    title: 'Double-click',
    hint: 'Two requests, 120 ms apart',
    on: 'The second click finds the key taken. It is told to wait, and then gets the first answer.',
    off: 'Each click is an order and a charge.',
    async play(run: Run): Promise<unknown> {
      const same = order('Mug');
      const pause = new Promise((resolve: (value?: unknown) => void): unknown => setTimeout(resolve, 120));
      return Promise.all([run.send('Click 1', same), pause.then((): Promise<void> => run.send('Click 2', same))]);
    },
  },
  {
    title: 'Fire 50 duplicates',
    hint: 'One key, all at once',
    on: 'One request claims the key and runs. All the others end up with its answer.',
    off: 'Every copy is an order and a charge.',
    play(run: Run): Promise<unknown> {
      const same = order('Sencha');
      return Promise.all(Array.from({ length: 50 }, (): Promise<void> => run.send('Copy', same)));
    },
  },
  {
    title: 'Lose the response',
    hint: 'The answer never arrives',
    on: 'The page drops the first answer, as a bad network would. The retry gets it back.',
    off: 'The customer sees one confirmation and pays for two orders.',
    play: (run: Run): Promise<void> => run.send('Order', order('Kettle'), { loseFirstAnswer: true }),
  },
  {
    title: 'Reuse a key',
    hint: 'Same key, another amount',
    on: 'The key belongs to the first request. Another amount is refused: it neither runs nor gets the wrong receipt.',
    off: 'Nobody looks at the key, so both amounts are charged.',
    async play(run: Run): Promise<void> {
      const one = order('Mug');
      await run.send('1 mug', one);
      await run.send('9 mugs', { ...order('Mug', 9), key: one.key });
    },
  },
  {
    title: 'Submit a form twice',
    hint: 'A one-time token in place of a key',
    on: 'The server put a one-time token in the form. The first submit spends it; the second gets the same receipt.',
    off: 'Going back and submitting again is a second order.',
    async play(run: Run): Promise<void> {
      const body = new URLSearchParams({ item: 'Teapot', quantity: '1' });
      if (run.guarded) body.set('_idempotency_token', await createClient({ retries: 0 }).token('/token'));
      await run.send('Submit 1', { body }, { path: '/checkout/submit' });
      await run.send('Submit 2', { body }, { path: '/checkout/submit' });
    },
  },
];
