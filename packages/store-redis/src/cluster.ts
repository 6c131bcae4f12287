import { ignore, type Operation, type Outcome } from '@onceward/core/store';
import slotOf from 'cluster-key-slot';
import type { Cluster, Redis } from 'ioredis';
import { KEY_PREFIX } from './script.js';
import { type Answers, type Guards, type Packing, Server } from './server.js';

const MAX_REDIRECTS = 5;

/** Sends each batch straight to its primary: WAIT counts only on the connection that wrote, so we must know which did. */
export class ClusterRouter {
  readonly #cluster: Cluster;
  readonly #guards: Guards;
  readonly #servers = new WeakMap<Redis, Server>();
  readonly #clientPrefix: string;

  constructor(cluster: Cluster, guards: Guards) {
    this.#cluster = cluster;
    this.#guards = guards;
    this.#clientPrefix = cluster.options.redisOptions?.keyPrefix ?? cluster.options.keyPrefix ?? '';
  }

  /** Empty until the client has connected. */
  addressOf(id: string): string {
    return this.#cluster.slots[slotOf(this.#clientPrefix + KEY_PREFIX + id)]?.[0] ?? '';
  }

  refresh(): void {
    if (this.#cluster.status === 'ready') this.#cluster.refreshSlotsCache();
  }

  async apply(operations: readonly Operation[], timeoutMs: number): Promise<Answers> {
    if (this.#cluster.status !== 'ready') await this.#cluster.ping();
    return this.#scatter(
      operations,
      (index) => `MOVED ${this.addressOf((operations[index] as Operation).id)}`,
      timeoutMs,
      0,
    );
  }

  /** Groups operations by their route, `MOVED address` or `ASK address`, and puts the answers back in order. */
  async #scatter(
    operations: readonly Operation[],
    routeOf: (index: number) => string | undefined,
    timeoutMs: number,
    redirects: number,
    answers: Answers = [],
  ): Promise<Answers> {
    const groups = new Map<string, number[]>();
    operations.forEach((_, index) => {
      const route = routeOf(index);
      if (route !== undefined) groups.get(route)?.push(index) ?? groups.set(route, [index]);
    });
    const deliveries = [...groups].map(async ([route, indexes]) => {
      const [kind, address = ''] = route.split(' ');
      const group = indexes.map((index) => operations[index] as Operation);
      const outcomes = await this.#deliver(address, group, timeoutMs, kind === 'ASK' ? 'asking' : 'pipeline');
      for (const [at, index] of indexes.entries()) answers[index] = outcomes[at];
    });
    await Promise.all(deliveries);
    if (groups.size === 0 || redirects === MAX_REDIRECTS || !answers.some((answer) => answer instanceof Error)) {
      return answers;
    }
    this.refresh();
    return this.#scatter(operations, (index) => this.#redirectIn(answers[index]), timeoutMs, redirects + 1, answers);
  }

  async #deliver(address: string, group: Operation[], timeoutMs: number, packing: Packing): Promise<Answers> {
    try {
      // Following a redirect of its own makes ioredis connect to a node that is new to it.
      if (!this.#serverAt(address)) await this.#cluster.exists(KEY_PREFIX + group[0]?.id).catch(ignore);
      const server = this.#serverAt(address);
      if (!server) throw new Error(`no connection to the cluster's node at ${address}`);
      return await server.apply(group, timeoutMs, packing);
    } catch (error) {
      return group.map(() => error as Error);
    }
  }

  #redirectIn(answer: Outcome | Error): string | undefined {
    const [, kind, announced] = (answer instanceof Error && /^(MOVED|ASK) \d+ (\S+)/.exec(answer.message)) || [];
    if (!announced) return undefined;
    const { natMap } = this.#cluster.options;
    const mapped = typeof natMap === 'function' ? natMap(announced) : natMap?.[announced];
    return `${kind} ${mapped ? `${mapped.host}:${mapped.port}` : announced}`;
  }

  #serverAt(address: string): Server | undefined {
    const node = this.#cluster.nodes('all').find(({ options }) => `${options.host}:${options.port}` === address);
    if (!node) return undefined;
    let server = this.#servers.get(node);
    if (!server) {
      server = new Server(node, this.#guards, (node.options.keyPrefix ? '' : this.#clientPrefix) + KEY_PREFIX);
      this.#servers.set(node, server);
    }
    return server;
  }
}
