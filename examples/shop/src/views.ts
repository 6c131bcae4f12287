import type { ErrorCode } from '@onceward/core';
import escapeHtml from 'escape-html';
import { type Order, PRICES_IN_CENTS } from './orders.js';

function page(title: string, content: string): string {
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title}</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="/base.css">
<main class="sheet"><a class="brand" href="/">Onceward shop</a><h1>${title}</h1>${content}</main>`;
}

/** The token in the form serves visitors without JavaScript. `guardForm` replaces it with a fresh one on submit. */
export function checkoutPage(token: string): string {
  const options = [...PRICES_IN_CENTS.keys()].map((item: string): string => `<option>${escapeHtml(item)}</option>`);
  return page(
    'Checkout',
    `<form class="card" method="post" action="/checkout/submit">
  <input type="hidden" name="_idempotency_token" value="${escapeHtml(token)}">
  <label>Item <select name="item">${options.join('')}</select></label>
  <label>Quantity <input name="quantity" type="number" value="1" min="1" max="99" required></label>
  <button>Place order</button>
  <p role="alert"></p>
</form>
<p class="muted">Double-click the button, or go back and submit again. It stays one order.</p>
<script type="importmap">{ "imports": { "@onceward/client": "/client/index.js" } }</script>
<script type="module" src="/page/checkout.js"></script>`,
  );
}

export function receiptPage({ id, item, quantity, cents }: Order): string {
  return page(
    `Order #${id}`,
    `<p class="card">${quantity} × ${escapeHtml(item)}, $${cents / 100} paid.</p><a href="/checkout">Place another order</a>`,
  );
}

const REASONS: Partial<Record<ErrorCode, string>> = {
  mismatch: 'This form has been sent before, with other contents.',
  'token-invalid': 'This form has expired.',
  'in-progress': 'Your order is still being placed. Reload this page in a moment.',
  'store-unavailable': 'The shop is unavailable. Reload this page in a moment.',
};

export function refusalPage(code: ErrorCode): string {
  const reason = REASONS[code] ?? 'This form cannot be sent.';
  return page('No new order', `<p class="card">${reason}</p><a href="/checkout">Start a new order</a>`);
}
