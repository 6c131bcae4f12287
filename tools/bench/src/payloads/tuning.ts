import { type Random, type Shape, type ShapeSet, times } from './random.js';

const order: Shape = (random, count) => ({
  customer: random.id('cus'),
  currency: random.pick(['EUR', 'USD', 'GBP']),
  shipTo: { street: random.words(2), zip: String(10_000 + random.below(89_999)) },
  items: times(count, () => ({ sku: random.id('sku'), quantity: 1 + random.below(5), price: random.decimal(200, 2) })),
});

/** Its member names are data, so no two objects have the same ones. */
const stockLevels: Shape = (random, count) => ({
  warehouse: random.id('wh'),
  countedAt: random.timestamp(),
  levels: Object.fromEntries(times(count, () => [random.id('sku'), random.below(900)])),
});

const message: Shape = (random, count) => ({
  to: `${random.id('user')}@example.com`,
  subject: random.words(3),
  urgent: random.chance(0.2),
  text: times(count, () => `${random.words(3)}${random.pick(['. ', ', ', '.\n', ' "ok" ', ' café '])}`).join(''),
});

const readings: Shape = (random, count) => ({
  device: random.id('dev'),
  from: random.timestamp(),
  unit: 'kPa',
  values: times(count, () => random.decimal(1000, 3)),
});

/** Rows whose members differ. */
const events: Shape = (random, count) => ({
  source: random.id('app'),
  events: times(count, () => ({
    type: random.pick(['view', 'click', 'pay']),
    at: random.timestamp(),
    ...(random.chance(0.5) && { user: random.id('u') }),
    ...(random.chance(0.3) && { tags: times(random.below(3), () => random.words(1)) }),
    ...(random.chance(0.3) && { referrer: null }),
  })),
});

function category(random: Random, count: number): object {
  const branches = Math.min(3, count - 1);
  return {
    name: random.words(1),
    visible: random.chance(0.8),
    children: times(branches, (index) => category(random, Math.floor((count - 1 + index) / branches))),
  };
}

/** The shapes to profile and tune on. */
export const TUNING: ShapeSet = [order, stockLevels, message, readings, events, category] as const;
