import { chromiumPath, until } from '@onceward/services';
import { chromium } from 'playwright-core';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { startShop } from './shop.js';

let browser = null;
beforeAll(async () => {
  browser = await chromium.launch({ executablePath: chromiumPath() });
});
afterAll(() => browser.close());

async function open(path, options = {}) {
  const shop = await startShop();
  const page = await browser.newPage(options);
  onTestFinished(() => page.close());
  const faults = [];
  page.on('pageerror', (error) => faults.push(error));
  page.on('request', (request) => request.url().startsWith(shop.url) || faults.push(request.url()));
  await page.goto(shop.url + path);
  return { shop, page, faults };
}

async function play(page, title) {
  await page.getByRole('button', { name: title }).click();
  await page.waitForSelector('#scenarios button:enabled');
  const card = page.locator('#timeline article').first();
  expect(await card.locator('h3').innerText()).toBe(title);
  return card.innerText();
}

describe('the tour', () => {
  test('with protection on, each scenario makes one order, and the page shows what the server did', async () => {
    const { shop, page, faults } = await open('/');
    for (const [title, outcome] of [
      ['Place an order', '201 ordered'],
      ['Double-click', '201 replayed'],
      ['Fire 50 duplicates', '49 × 201 replayed'],
      ['Lose the response', /answer lost\s+→\s+201 replayed/],
      ['Reuse a key', '422 mismatch'],
      ['Submit a form twice', '201 replayed'],
    ]) {
      const shown = await play(page, title);
      expect(shown).toMatch(outcome);
      expect(shown).toContain('→ 1 order');
    }
    expect(await shop.get('/orders')).toMatchObject({ count: 6, chargedCents: 14_200 });
    expect(await page.locator('#order-count, #charged').allInnerTexts()).toEqual(['6', '$142']);
    expect(await page.locator('#orders li').count()).toBe(6);
    const rejected = String((await shop.get('/counters'))['idempotency.requests.rejected']);
    expect(await page.locator('[data-counter]').allInnerTexts()).toEqual(['6', '52', rejected, '1', '1', '0']);
    expect(faults).toEqual([]);
  });

  test('with protection off, each repeat is an order; nothing overflows a narrow screen', async () => {
    const { shop, page } = await open('/', { viewport: { width: 320, height: 640 } });
    await page.getByLabel('Protection').uncheck();
    for (const title of ['Double-click', 'Lose the response', 'Reuse a key', 'Submit a form twice']) {
      expect(await play(page, title)).toContain('2 requests → 2 orders');
    }
    expect(await play(page, 'Fire 50 duplicates')).toContain('50 requests → 50 orders');
    expect((await shop.get('/orders')).count).toBe(58);
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(320);
  });

  test('follows orders made elsewhere, and says when the shop is gone', async () => {
    const { shop, page } = await open('/');
    await page.waitForResponse('**/orders');
    await shop.order('K');
    await until(async () => (await page.innerText('#charged')) === '$24');
    shop.child.kill('SIGKILL');
    expect(await page.getByRole('alert').innerText()).toContain('not answering');
  });
});

const heading = (page, name) => page.getByRole('heading', { name }).waitFor();

describe.each([
  ['on', true],
  ['off', false],
])('the checkout form, with JavaScript %s', (_name, javaScriptEnabled) => {
  test('makes one order from a double-click, the back button and another submit; a new visit makes another', async () => {
    const { shop, page, faults } = await open('/checkout', { javaScriptEnabled });
    await page.fill('[name=quantity]', '3');
    await page.dblclick('button', { delay: 40 });
    await heading(page, 'Order #1');
    await page.goBack();
    await page.fill('[name=quantity]', '3');
    await page.click('button');
    await heading(page, 'Order #1');
    expect(await shop.get('/orders')).toMatchObject({ count: 1, chargedCents: 9600 });

    await page.getByRole('link', { name: 'Place another order' }).click();
    await page.click('button');
    await heading(page, 'Order #2');
    expect(faults).toEqual([]);
  });

  test(`changed after the back button, is ${javaScriptEnabled ? 'a new order' : 'refused in words'}`, async () => {
    const { shop, page } = await open('/checkout', { javaScriptEnabled });
    await page.click('button');
    await heading(page, 'Order #1');
    await page.goBack();
    await page.fill('[name=quantity]', '2');
    await page.click('button');
    await heading(page, javaScriptEnabled ? 'Order #2' : 'No new order');
    expect((await shop.get('/orders')).count).toBe(javaScriptEnabled ? 2 : 1);
  });
});

test('the checkout form says when it could not be sent, and works on the next try', async () => {
  const { shop, page } = await open('/checkout');
  await page.route('**/token', (route) => route.fulfill({ status: 500 }), { times: 1 });
  await page.click('button');
  expect(await page.getByRole('alert').innerText()).toContain('nothing was sent');
  await page.click('button');
  await heading(page, 'Order #1');
  expect((await shop.get('/orders')).count).toBe(1);
});
