import type { Attempt, Idempotency } from '@onceward/core';
import { Guard, type HttpOptions, setupError, type TokenRouteOptions, tokenRoute } from '@onceward/core/http';
import type { FastifyInstance, FastifyPluginAsync, FastifyReply, FastifyRequest, RouteOptions } from 'fastify';
import fastifyPlugin from 'fastify-plugin';
import { prepare } from './reply.js';
import { PROGRESS, protect } from './route.js';

// biome-ignore lint/suspicious/noExplicitAny: Fastify doesn't pass a route's types on to its config
type RouteRequest = FastifyRequest<Record<'Body' | 'Params' | 'Querystring', any>>;

declare module 'fastify' {
  interface FastifyRequest {
    /** Set once the plugin has let this request run. A request that it passed through unprotected has none. */
    idempotency: Attempt;
  }
  interface FastifyContextConfig {
    /** `true` or options to protect this route; `false` to opt out of `global`. */
    idempotent?: boolean | Partial<HttpOptions<RouteRequest>>;
  }
}

export interface IdempotencyPluginOptions extends HttpOptions<FastifyRequest> {
  idempotency: Pick<Idempotency, 'tokens'>;
  /** Protect every write route, not only those with `config: { idempotent }`. Default: false. */
  global?: boolean | undefined;
}

/** On the config of every route that the plugin has seen. A registration nearer to the route replaces the guard. */
const WIRING = Symbol.for('onceward.wiring');
const ISSUES_TOKENS = Symbol.for('onceward.issuesTokens');

interface Wiring {
  guard: Guard<FastifyRequest> | undefined;
}

type Config = NonNullable<RouteOptions['config']> & { [WIRING]?: Wiring };

async function plugin(app: FastifyInstance, options: IdempotencyPluginOptions): Promise<void> {
  const { idempotency, global = false, ...shared } = options;
  if (typeof global !== 'boolean') throw setupError('idempotencyPlugin: "global" must be true or false.');
  const sharedGuard = new Guard('idempotencyPlugin', idempotency, shared);
  if (!app.hasRequestDecorator('idempotency')) app.decorateRequest('idempotency');
  if (!app.hasRequestDecorator(PROGRESS)) app.decorateRequest(PROGRESS, null);

  function guardFor(route: RouteOptions): Guard<FastifyRequest> | undefined {
    if ('idempotent' in route || 'idempotency' in route || 'idempotency' in { ...route.config }) {
      throw setupError(`${route.method} ${route.url} would run unprotected. Write config: { idempotent: true }.`);
    }
    const chosen = route.config?.idempotent ?? (global && !(ISSUES_TOKENS in route.handler));
    if (typeof chosen === 'boolean') return chosen ? sharedGuard : undefined;
    const owner = `config.idempotent of ${route.method} ${route.url}`;
    if (typeof chosen !== 'object') throw setupError(`${owner} must be true, false or an object of options.`);
    const { replay, ...inherited } = shared;
    return new Guard(owner, idempotency, { ...((chosen.key ?? 'token') === 'token' ? shared : inherited), ...chosen });
  }

  app.addHook('onRoute', (route) => {
    const wiring: Wiring = (route.config as Config | undefined)?.[WIRING] ?? { guard: undefined };
    const guard = guardFor(route);
    route.config = { ...route.config, [WIRING]: wiring } as Config;
    if (!guard || ![route.method].flat().some((method) => guard.covers(method))) return;
    if (!wiring.guard) protect(route, () => wiring.guard as Guard<FastifyRequest>);
    wiring.guard = guard;
  });

  // Fastify shows a plugin only the routes that are added after it has loaded. An earlier one must not run unprotected.
  app.addHook('onRequest', (request, _reply, done) => {
    const config = request.routeOptions.config as Config;
    if (config[WIRING] || request.is404 || !(config.idempotent ?? (global && sharedGuard.covers(request.method))))
      done();
    else
      done(setupError('This route was added before idempotencyPlugin had loaded. Use `await app.register(…)` first.'));
  });
}

/**
 * Makes the handlers of opted-in routes run once for each key, and repeats their answers for every retry.
 *
 * @example
 * await app.register(idempotencyPlugin, { idempotency, scope: (request) => request.user.id });
 * app.post('/orders', { config: { idempotent: true } }, createOrder);
 */
export const idempotencyPlugin: FastifyPluginAsync<IdempotencyPluginOptions> = fastifyPlugin(plugin, {
  name: '@onceward/adapter-fastify',
  fastify: '5.x',
});

/**
 * A handler that answers `{ token }`, for `key: 'token'`. `global` leaves its route alone.
 *
 * @example
 * app.post('/token', issueToken(idempotency, { scope: (request) => request.user.id }));
 */
export function issueToken(
  idempotency: Pick<Idempotency, 'tokens'>,
  options: TokenRouteOptions<FastifyRequest>,
): (request: FastifyRequest, reply: FastifyReply) => Promise<unknown> {
  const issue = tokenRoute(idempotency, options);
  const handler = async (request: FastifyRequest, reply: FastifyReply): Promise<unknown> =>
    prepare(reply, await issue(request));
  return Object.assign(handler, { [ISSUES_TOKENS]: true });
}
