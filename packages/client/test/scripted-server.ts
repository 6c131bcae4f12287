import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

/** A real server that meets its nth request with the nth step, and repeats the last. */
export async function scripted(...steps) {
  const seen = [];
  const server = createServer(async (req, res) => {
    seen.push({ method: req.method, url: req.url, headers: req.headers, body: await buffer(req) });
    steps[Math.min(seen.length, steps.length) - 1](res);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.closeAllConnections();
    server.close();
  });
  return { url: `http://127.0.0.1:${server.address().port}`, seen };
}

export const reply =
  (status, headers = {}, body = '') =>
  (res) =>
    res.writeHead(status, headers).end(body);
export const problem = (status, code, headers = {}) =>
  reply(status, { 'Content-Type': 'application/problem+json; charset=utf-8', ...headers }, JSON.stringify({ code }));
export const created = reply(201, {}, 'made');
export const reset = (res) => res.socket.resetAndDestroy();
export const silence = () => {};
export const stall = (res) => res.writeHead(201, { 'Content-Length': 100 }).write('{"id":');
export const cutOff = (res) => res.writeHead(201, { 'Content-Length': 100 }).write('{"id":', () => res.destroy());
