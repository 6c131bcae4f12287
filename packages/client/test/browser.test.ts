import { chromiumPath, until } from '@onceward/services';
import { chromium } from 'playwright-core';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { ordersServer } from './orders-server.js';

let browser = null;
beforeAll(async () => {
  browser = await chromium.launch({
    executablePath: chromiumPath(),
    // Any name but localhost makes the origin insecure.
    args: ['--host-resolver-rules=MAP shop.test 127.0.0.1', '--no-proxy-server'],
    ignoreDefaultArgs: ['--disable-back-forward-cache'],
  });
});
afterAll(() => browser.close());

const BY_SCRIPT = 'onAnswer: (answer) => log.push(answer.code ?? answer.status),';

async function open({ options = '', attributes = 'action="/spend-or-replay"', cacheable = true } = {}) {
  const server = await ordersServer();
  server.app.get('/', (_req, res) =>
    res.send(`<!doctype html><form method="post" ${attributes}>
      <input name="action" value="tea"><input type="file" name="file">
      <button id="buy" name="how" value="buy">Buy</button><button id="never" disabled>Never</button></form>
      <script type="module">
        import { createClient, guardForm } from '/client/index.js';
        const log = [];
        const guard = guardForm(document.forms[0], {
          tokenUrl: '/token', client: createClient({ retries: 0 }), onError: (error) => log.push(error.name), ${options}
        });
        Object.assign(window, { log, guard, createClient });
        addEventListener('pageshow', (event) => { window.restored = event.persisted; });
        // A page that listens for unload is kept out of the back/forward cache.
        ${cacheable ? '' : "addEventListener('unload', () => {});"}
      </script>`),
  );
  const page = await browser.newPage();
  onTestFinished(() => page.close());
  await page.goto(`http://shop.test:${server.port}/`);
  const shows = (text) => until(async () => (await page.evaluate('document.body.innerText')) === text);
  const logs = (...entries) => expect.poll(() => page.evaluate('log'), { timeout: 30_000 }).toEqual(entries);
  return { server, page, shows, logs };
}

/** The server runs the order, and the browser gets a network error. */
function loseAnswer(page, server) {
  const lose = async (route) => {
    await route.fetch({ url: server.url + new URL(route.request().url()).pathname });
    await route.abort('connectionreset');
  };
  return page.route('**/spend*', lose, { times: 1 });
}

test('createClient works on an insecure origin, and resends a stream after a body cut off', async () => {
  const { server, page } = await open();
  const seen = [];
  server.app.put('/upload', (req, res) => {
    seen.push([req.get('Idempotency-Key'), req.body]);
    if (seen.length > 1) return res.sendStatus(204);
    res.writeHead(201, { 'Content-Length': 9, 'Content-Type': 'application/json' }).write('{', () => res.destroy());
  });
  const result = await page.evaluate(async () => {
    const init = { method: 'PUT', headers: { 'Content-Type': 'application/json' }, body: new Blob(['[1]']).stream() };
    const { status, tries, key } = await createClient({ backoffMs: 1 }).fetch('/upload', init);
    return { secure: isSecureContext, status, tries, key };
  });
  expect(result).toEqual({ secure: false, status: 204, tries: 2, key: expect.stringMatching(/^[0-9a-f]{32}$/) });
  expect(seen).toEqual(Array(2).fill([result.key, [1]]));
});

describe('a form that navigates', () => {
  test('goes out once, with its token and its button, however often it is submitted', async () => {
    const { server, page, shows } = await open();
    const states = [];
    await page.exposeFunction('report', (state) => states.push(state));
    server.before = () => until(() => states.length > 0);
    await page.evaluate(() => {
      const [form] = document.forms;
      let submits = 0;
      form.addEventListener('submit', () => {
        submits++;
        setTimeout(() => {
          form.requestSubmit();
          report({ submits, disabled: buy.disabled, busy: form.ariaBusy });
        });
      });
    });
    await page.dblclick('#buy');
    await shows('Order 1');
    expect(states).toEqual([{ submits: 1, disabled: true, busy: 'true' }]);
    expect(server.posts).toEqual(['/token', '/spend-or-replay']);
    expect(server.orders).toMatchObject([{ action: 'tea', how: 'buy' }]);
  });

  describe.each([
    ['restored from memory', true],
    ['loaded anew', false],
  ])('after the back button, %s', (_name, cacheable) => {
    // Playwright loses track of a restored page, so these speak to the browser directly.
    async function driven() {
      const { server, page } = await open({ cacheable, options: 'unlockAfterMs: 3_600_000' });
      const session = await page.context().newCDPSession(page);
      const run = async (expression) => (await session.send('Runtime.evaluate', { expression })).result.value;
      async function buyAndReturn(change = '') {
        await run(`${change}; buy.click()`);
        const text = await until(() => run(`location.pathname !== '/' && document.body?.innerText`));
        const { currentIndex, entries } = await session.send('Page.getNavigationHistory');
        await session.send('Page.navigateToHistoryEntry', { entryId: entries[currentIndex - 1].id });
        await until(() => run(`location.pathname === '/' && window.restored === ${cacheable} && !buy.disabled`));
        expect(await run('never.disabled')).toBe(true);
        return text;
      }
      return { server, page, buyAndReturn };
    }

    test('the same content is the same order; other content, or a reset, is a new one', async () => {
      const { server, buyAndReturn } = await driven();
      expect(await buyAndReturn()).toBe('Order 1');
      expect(await buyAndReturn()).toBe('Order 1');
      expect(await buyAndReturn(`document.querySelector('[name=action]').value = 'mug'`)).toBe('Order 2');
      expect(await buyAndReturn('guard.reset()')).toBe('Order 3');
      expect(server.orders).toHaveLength(3);
    });

    test("the content counts as the page's own listeners leave it", async () => {
      const { buyAndReturn } = await driven();
      const fillOnSubmit = (text) => `document.onsubmit = () => { document.forms[0].action.value = '${text}' }`;
      expect(await buyAndReturn(fillOnSubmit('mug'))).toBe('Order 1');
      expect(await buyAndReturn(fillOnSubmit('mug'))).toBe('Order 1');
      expect(await buyAndReturn(fillOnSubmit('pot'))).toBe('Order 2');
    });

    test('a submission that failed can be made again', async () => {
      const { server, buyAndReturn } = await driven();
      server.before = async (res) => server.posts.length === 2 && res.status(500).send('Failed');
      expect(await buyAndReturn()).toBe('Failed');
      expect(await buyAndReturn()).toBe('Order 1');
    });
  });

  test('whose answer was lost makes no second order from the error page and back', async () => {
    const { server, page, shows } = await open({ cacheable: false });
    await loseAnswer(page, server);
    await page.click('#buy');
    await until(() => page.url().startsWith('chrome-error:'));
    await page.goBack();
    await page.click('#buy');
    await shows('Order 1');
    expect(server.orders).toHaveLength(1);
  });

  test('is a new order after a reload', async () => {
    const { server, page, shows } = await open({ cacheable: false });
    await page.click('#buy');
    await shows('Order 1');
    await page.goBack();
    await page.reload();
    await page.click('#buy');
    await shows('Order 2');
    expect(server.orders).toHaveLength(2);
  });

  test('is usable again when no token could be fetched', async () => {
    const { server, page, shows, logs } = await open();
    await page.route('**/token', (route) => route.abort(), { times: 1 });
    await page.click('#buy');
    await logs('TokenError');
    expect(server.posts).toEqual([]);
    await page.click('#buy');
    await shows('Order 1');
  });

  test('is usable again, with the same token, when the page stays', async () => {
    const { server, page } = await open({ options: 'unlockAfterMs: 50' });
    let runs = 0;
    server.before = async (res) => res.sendStatus(++runs && 204);
    await page.click('#buy');
    await until(() => runs === 1);
    const second = page.waitForResponse((response) => 'idempotent-replayed' in response.headers());
    await page.click('#buy');
    expect([(await second).status(), runs]).toEqual([204, 1]);
  });

  test("is stopped by the page's own listener, and usable at once", async () => {
    const { server, page, shows } = await open({ options: 'unlockAfterMs: 3_600_000' });
    await page.evaluate(() => {
      const refuse = (event) => log.push(event.preventDefault());
      document.addEventListener('submit', refuse, { once: true });
    });
    await page.click('#buy');
    await page.waitForFunction('log.length === 1');
    await page.click('#buy');
    await shows('Order 1');
    expect(server.posts).toEqual(['/token', '/token', '/spend-or-replay']);
  });

  test('is left alone after remove()', async () => {
    const { server, page } = await open();
    await page.evaluate('guard.remove()');
    await page.click('#buy');
    await until(() => server.posts.length > 0);
    expect(server.posts).toEqual(['/spend-or-replay']);
  });
});

describe('a form sent by script', () => {
  test('is disabled in flight, sends its file, and then takes a new order', async () => {
    const attributes = 'action="/spend" enctype="multipart/form-data"';
    const { server, page, logs } = await open({ options: BY_SCRIPT, attributes });
    let held = true;
    server.before = () => until(() => !held);
    await page.setInputFiles('[name=file]', { name: 'a.txt', mimeType: 'text/plain', buffer: Buffer.from('scan') });
    await page.click('#buy');
    expect(await page.isDisabled('#buy')).toBe(true);
    held = false;
    await logs(201);
    await page.click('#buy');
    await logs(201, 201);
    expect(server.orders).toEqual(Array(2).fill({ action: 'tea', how: 'buy', file: 'scan' }));
  });

  test('ignores the second half of a double-click, and a held Enter key, after a quick answer', async () => {
    const { page, logs } = await open({ options: BY_SCRIPT });
    await page.evaluate(`document.addEventListener('submit', () => log.push('submit'))`);
    await page.click('#buy');
    await logs('submit', 201);
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
    await page.focus('[name=action]');
    await page.keyboard.down('Enter');
    await logs('submit', 201, 'submit', 201);
    await page.keyboard.down('Enter');
    await logs('submit', 201, 'submit', 201);
  });

  test('keeps its token through a lost answer and a 429, until it learns that the order was made', async () => {
    const { server, page, logs } = await open({ options: BY_SCRIPT, attributes: 'action="/spend"' });
    await loseAnswer(page, server);
    await page.click('#buy');
    await logs('NoAnswerError');
    await page.route('**/spend', (route) => route.fulfill({ status: 429 }), { times: 1 });
    await page.click('#buy');
    await logs('NoAnswerError', 429);
    await page.click('#buy');
    await logs('NoAnswerError', 429, 'token-used');
    expect(server.orders).toHaveLength(1);
  });

  test.each([400, 500])('can be corrected after a %i', async (status) => {
    const { server, page, logs } = await open({ options: BY_SCRIPT, attributes: 'action="/spend"' });
    server.before = async (res) => server.posts.length === 2 && res.sendStatus(status);
    await page.click('#buy');
    await logs(status);
    await page.fill('[name=action]', 'mug');
    await page.click('#buy');
    await logs(status, 201);
    expect(server.orders).toMatchObject([{ action: 'mug' }]);
  });
});

test.each([
  [`null, { tokenUrl: '/token' }`, 'needs a <form>'],
  ['document.forms[0], {}', '"tokenUrl" is required'],
  [`document.forms[0], { tokenUrl: '/token', onSubmit() {} }`, 'Unknown option "onSubmit"'],
])('guardForm(%s) is refused', async (args, message) => {
  const { page } = await open();
  await expect(page.evaluate(`import('/client/index.js').then((m) => m.guardForm(${args}))`)).rejects.toThrow(message);
});
