// Retrying clients. They use node:http directly, so that the ledger sees every try and a million of them stay cheap.
import { type OutgoingHttpHeaders, request } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { LOOPBACK } from '../common/children.js';
import type { Random } from '../common/random.js';
import type { App } from './fleet.js';
import type { Exchange, Order } from './ledger.js';
import { LEASE_MS, now, type Route } from './terms.js';

const ANSWER_TIMEOUT_MS = 3 * LEASE_MS;
/** Long enough for a failover to have lost the record, if it is going to. */
const LATE_RETRY_MS = 4 * LEASE_MS;
const PATIENCE_AFTER_FAULTS_MS = 10 * LEASE_MS;

export class Clients {
  readonly orders: Order[] = [];
  /** By request id. */
  readonly exchanges: Exchange[] = [];
  /** The share of requests, in percent, whose client leaves without waiting for the answer. */
  hangUps = 0;
  readonly #apps: readonly App[];
  readonly #routes: readonly Route[];
  readonly #random: Random;
  readonly #answered: { order: Order; at: number }[] = [];
  #retriedLate = 0;
  #finishedAt = Number.POSITIVE_INFINITY;

  constructor(apps: readonly App[], routes: readonly Route[], random: Random) {
    this.#apps = apps;
    this.#routes = routes;
    this.#random = random;
  }

  /** Resolves after `finish`, once every order has had its answer twice: at first, and again seconds later. */
  async run(clients: number, pauseMs: number): Promise<void> {
    const client = async (): Promise<void> => {
      for (;;) {
        const open = now() < this.#finishedAt;
        const oldest = this.#answered[this.#retriedLate];
        if (oldest && (!open || now() - oldest.at > LATE_RETRY_MS)) {
          this.#retriedLate++;
          await this.#insist(oldest.order);
        } else if (open) {
          await this.#place();
          if (pauseMs > 0) await sleep(pauseMs);
        } else return;
      }
    };
    await Promise.all(Array.from({ length: clients }, client));
  }

  /** No new orders from now on. */
  finish(): void {
    this.#finishedAt = now();
  }

  /** Two users share each key and its body, so only the scope keeps their answers apart. */
  async #place(): Promise<void> {
    const random = this.#random;
    const number = this.orders.length;
    const pair = number >> 1;
    const route = this.#routes[pair % this.#routes.length] as Route;
    const order: Order = { user: `user${number % 2}`, key: `key${pair}`, route, exchanges: [], commits: [] };
    this.orders.push(order);
    const atOnce = random.percent(30) ? random.between(2, 4) : 1;
    await Promise.all(Array.from({ length: atOnce }, () => this.#insist(order)));
    if (order.abandoned) return;
    if (random.percent(50)) await this.#insist(order);
    if (random.percent(5)) await this.#send(order, true);
    this.#answered.push({ order, at: now() });
  }

  async #insist(order: Order): Promise<void> {
    for (let pauseMs = 20; ; pauseMs = Math.min(2 * pauseMs, 400)) {
      const { status } = await this.#send(order, false);
      if (status !== 0 && status !== 409 && status < 500) return;
      if (now() - this.#finishedAt > PATIENCE_AFTER_FAULTS_MS) {
        order.abandoned = true;
        return;
      }
      await sleep(this.#random.between(pauseMs / 2, pauseMs));
    }
  }

  /** The less busy of two live apps, so that a frozen one holds some clients and not all. */
  #chooseApp(): App {
    const live = this.#apps.filter(({ life }) => life.diedAt === undefined);
    const first = this.#random.pick(live);
    const second = this.#random.pick(live.filter((app) => app !== first));
    return second.inFlight < first.inFlight - 4 ? second : first;
  }

  /** Most work is instant, some takes a moment, a little outlasts a lease, and some fails. */
  #steer(headers: OutgoingHttpHeaders): void {
    const random = this.#random;
    if (random.between(1, 2000) === 1) headers['x-work-ms'] = 1.5 * LEASE_MS;
    else if (random.percent(20)) headers['x-work-ms'] = random.between(1, 30);
    if (random.percent(3)) headers['x-fail'] = 1;
  }

  #send(order: Order, altered: boolean): Promise<Exchange> {
    const app = this.#chooseApp();
    const id = this.exchanges.length;
    const exchange: Exchange = { id, app: app.life, sentAt: now(), doneAt: 0, status: 0, altered };
    this.exchanges.push(exchange);
    order.exchanges.push(exchange);
    const headers = {
      'content-type': 'application/json',
      'idempotency-key': order.key,
      'x-user': order.user,
      'x-request': id,
    };
    this.#steer(headers);
    const waitMs = this.#random.percent(this.hangUps) ? this.#random.between(1, 30) : ANSWER_TIMEOUT_MS;
    app.inFlight++;

    return new Promise((resolve) => {
      const { port, agent } = app;
      const outgoing = request({ host: LOOPBACK, port, agent, method: 'POST', path: `/${order.route}`, headers });
      const timer = setTimeout(() => outgoing.destroy(), waitMs);
      outgoing.on('response', (response) => {
        let text = '';
        response.setEncoding('utf8').on('data', (chunk: string) => {
          text += chunk;
        });
        response.on('end', () => {
          const body = JSON.parse(text);
          exchange.status = response.statusCode as number;
          exchange.replayed = response.headers['idempotent-replayed'] === 'true';
          if (exchange.status === 201) exchange.answer = body;
          else exchange.code = body.code;
        });
      });
      // The exchange keeps its status of 0.
      outgoing.on('error', () => {});
      outgoing.on('close', () => {
        clearTimeout(timer);
        app.inFlight--;
        exchange.doneAt = now();
        resolve(exchange);
      });
      outgoing.end(JSON.stringify({ item: order.key, amount: altered ? 99 : 10 }));
    });
  }
}
