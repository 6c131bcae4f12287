// Only for published figures. Code that is tuned to these shapes makes those figures worthless.
import { type Random, type Shape, type ShapeSet, times } from './random.js';

const payouts: Shape = (random, count) => ({
  batch_id: random.id('pb'),
  transfers: times(count, () => ({
    reference: random.id('tr'),
    amount: { value: random.below(5_000_000), currency: random.pick(['SEK', 'JPY', 'CHF']) },
    beneficiary: { name: random.words(2), verified: random.chance(0.9) },
    memo: random.chance(0.5) ? random.words(2) : null,
  })),
});

const route: Shape = (random, count) => ({
  type: 'Feature',
  properties: { courier: random.id('c'), mode: random.pick(['bike', 'van']) },
  geometry: { type: 'LineString', coordinates: times(count, () => [random.decimal(90, 6), random.decimal(60, 6)]) },
});

const upload: Shape = (random, count) => ({
  fileName: `${random.id('scan')}.pdf`,
  contentType: 'application/pdf',
  content: Buffer.from(times(6 * count, () => random.below(256))).toString('base64'),
});

const PHRASES = ['注文を確認', 'Заказ принят', 'Größe wählen', 'Envío gratis', 'Thank you 🎉', 'Add to basket'];

const translations: Shape = (random, count) => ({
  project: random.id('prj'),
  revision: random.below(400),
  strings: Object.fromEntries(
    times(count, (index) => [
      `${random.words(2).replace(' ', '.')}.${index}`,
      { text: random.pick(PHRASES), reviewed: random.chance(0.6) },
    ]),
  ),
});

const sheet: Shape = (random, count) => ({
  range: `Sheet1!A1:E${count}`,
  columns: ['id', 'name', 'seats', 'active', 'renewal'],
  rows: times(count, () => [
    random.below(1e6),
    random.words(2),
    random.below(50),
    random.chance(0.7),
    random.chance(0.8) ? random.timestamp().slice(0, 10) : null,
  ]),
});

function patchValue(random: Random): unknown {
  const setting = { enabled: random.chance(0.5), [random.words(1)]: { limit: random.below(100) } };
  return random.pick([random.words(2), random.below(1e4), [random.id('g')], setting]);
}

const patch: Shape = (random, count) => ({
  etag: `W/"${random.id('v')}"`,
  operations: times(count, () => {
    const path = `/${random.words(2).replace(' ', '/')}`;
    if (random.chance(0.2)) return { op: 'remove', path };
    return random.chance(0.5)
      ? { op: 'add', path, value: patchValue(random) }
      : { value: patchValue(random), path, op: 'replace' };
  }),
});

export const HELD_OUT: ShapeSet = [payouts, route, upload, translations, sheet, patch] as const;
