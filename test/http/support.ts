import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import http from 'node:http';
import { join } from 'node:path';
import { createIdempotency } from '@onceward/core';
import { tempDir, until } from '@onceward/services';
import { onTestFinished } from 'vitest';

/** What every way of answering sends: not UTF-8, and long enough to be compressed. */
export const BYTES = Buffer.from(Array.from({ length: 3000 }, (_, index) => (index * 7) % 256));
export const THIRDS = [BYTES.subarray(0, 1000), BYTES.subarray(1000, 2000), BYTES.subarray(2000)];
export const FILE = join(tempDir('http').path, 'answer.bin');
writeFileSync(FILE, BYTES);

export function gate() {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

/** Sends exactly what it is given. `answer` rejects if the response is cut off. */
export function start(port, { path = '/orders', method = 'POST', key = 'K', user = 'ann', headers = {}, ...rest }) {
  const { json = { amount: 10 }, body = JSON.stringify(json), chunked } = rest;
  const all = { 'content-type': 'application/json', 'idempotency-key': key, 'x-user': user, ...headers };
  const request = http.request({
    host: '127.0.0.1',
    port,
    path,
    method,
    agent: false,
    headers: Object.fromEntries(Object.entries(all).filter(([, value]) => value !== null)),
  });
  const received = [];
  const answer = new Promise((resolve, reject) => {
    request.on('error', reject).on('response', (response) => {
      response.on('data', (chunk) => received.push(chunk)).on('error', reject);
      response.on('end', () => {
        const bytes = Buffer.concat(received);
        const isJson = /json/.test(response.headers['content-type']) && !response.headers['content-encoding'];
        const parsed = isJson && bytes.length > 0 ? JSON.parse(bytes.toString()) : undefined;
        resolve({
          status: response.statusCode,
          headers: response.headers,
          bytes,
          text: bytes.toString(),
          json: parsed,
          code: parsed?.code,
          replayed: response.headers['idempotent-replayed'] === 'true',
        });
      });
    });
  });
  if (chunked) request.write(body);
  request.end(chunked ? undefined : body);
  const hangUp = () => {
    answer.catch(() => {});
    request.destroy();
  };
  return { answer, received, hangUp };
}

/**
 * Serves `/orders`, `/refunds` and `/token` with a kit, behind sign-in by `x-user` and a fresh `x-request-id`.
 * `work` gets `{ attempt, body, run }` and gives `{ status, headers, json | body | stream }`.
 */
export async function serve(kit, store, { instance, options, work, ...layout } = {}) {
  const events = [];
  const idempotency = createIdempotency({
    store,
    namespace: randomUUID(),
    onEvent: (event) => events.push(event),
    ...instance,
  });
  const app = { idempotency, events, runs: 0, errors: [] };
  const server = await kit.start({
    idempotency,
    options,
    errors: app.errors,
    parser: 'before',
    count: () => ++app.runs,
    async work(context) {
      const run = ++app.runs;
      return { status: 201, ...((await work?.({ ...context, run })) ?? { json: { run } }) };
    },
    ...layout,
  });
  if (!server.listening) await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  const { port } = server.address();
  onTestFinished(() => {
    server.closeAllConnections();
    server.close();
  });
  const connections = () => new Promise((resolve) => server.getConnections((_, count) => resolve(count)));
  return Object.assign(app, {
    port,
    start: (request = {}) => start(port, request),
    send: (request = {}) => start(port, request).answer,
    /** Sends again while the answer is `in-progress`, as a client would. */
    async retry(request = {}) {
      let answer;
      await until(async () => {
        answer = await start(port, request).answer;
        return answer.code !== 'in-progress';
      });
      return answer;
    },
    untilRuns: (count) => until(() => app.runs >= count),
    untilConnections: (count) => until(async () => (await connections()) === count),
  });
}

export function multipart(label, parts) {
  // Node 20's own form parser refuses a short boundary.
  const boundary = label.padStart(30, '-');
  const pieces = parts.flatMap(([name, content, filename]) => [
    `--${boundary}\r\nContent-Disposition: form-data; name="${name}"`,
    filename ? `; filename="${filename}"\r\nContent-Type: application/octet-stream` : '',
    '\r\n\r\n',
    content,
    '\r\n',
  ]);
  return {
    headers: { 'content-type': `multipart/form-data; boundary=${boundary}` },
    body: Buffer.concat([...pieces, `--${boundary}--\r\n`].map((piece) => Buffer.from(piece))),
  };
}

export function form(body) {
  return { headers: { 'content-type': 'application/x-www-form-urlencoded' }, body };
}
