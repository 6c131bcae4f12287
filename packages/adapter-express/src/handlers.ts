// Express tells middleware nothing of what later handlers do. Two things matter here: that a handler is still running
// when a timeout is sent, and that it failed after its answer had begun. So the handlers of a guarded route are wrapped.
import { isPending, type Recorder } from '@onceward/core/http';
import type { NextFunction, Request, RequestHandler } from 'express';

const RECORDERS = Symbol.for('onceward.recorders');
const WATCHED = Symbol.for('onceward.watched');
const ROUTE = Symbol('route');

interface Route {
  stack: { handle: RequestHandler }[];
  /** How many of its handlers are wrapped. */
  [WATCHED]?: number;
}

type Watched = Request & { [RECORDERS]?: Recorder[]; [ROUTE]?: Route };

/** Middleware for a whole app or router runs before the route is known. */
const watchNextRoute: PropertyDescriptor & ThisType<Watched> = {
  configurable: true,
  enumerable: true,
  get() {
    return this[ROUTE];
  },
  set(route: Route | undefined) {
    this[ROUTE] = route;
    watchRoute(route);
  },
};

export function recorderOf(request: Request): Recorder | undefined {
  return (request as Watched)[RECORDERS]?.at(-1);
}

export function watchHandlers(request: Watched, recorder: Recorder): void {
  request[RECORDERS] = [...(request[RECORDERS] ?? []), recorder];
  request[ROUTE] = request.route;
  watchRoute(request.route);
  Object.defineProperty(request, 'route', watchNextRoute);
}

function watchRoute(route: Route | undefined): void {
  if (!route?.stack || route[WATCHED] === route.stack.length) return;
  // An error handler is known by its four parameters.
  for (const layer of route.stack.slice(route[WATCHED]))
    if (layer.handle.length < 4) layer.handle = watch(layer.handle);
  route[WATCHED] = route.stack.length;
}

function watch(handler: RequestHandler): RequestHandler {
  return (request, response, next) => {
    const recorders = (request as Watched)[RECORDERS];
    if (!recorders) return handler(request, response, next);

    const proceed = (signal?: unknown): void => {
      if (!signal || signal === 'route' || signal === 'router') next(signal);
      else fail(recorders, signal, next);
    };
    try {
      const result = handler(request, response, proceed);
      if (!isPending(result)) return;
      const ended = (): void => {
        for (const { exchange } of recorders) exchange.handlerEnded();
      };
      for (const { exchange } of recorders) exchange.handlerStarted();
      result.then(ended, (error) => {
        proceed(error || new Error('The handler rejected without a reason.'));
        ended();
      });
    } catch (error) {
      proceed(error);
    }
  };
}

/** Express can only cut the connection of an answer that has begun. The key is freed first, for the retry. */
function fail(recorders: Recorder[], error: unknown, next: NextFunction): void {
  // connect-timeout sends its error down the handler chain too, while the handler runs on.
  const isTimeout = (error as { code?: string }).code === 'ETIMEDOUT' && 'timeout' in (error as object);
  const releases = recorders.map(({ exchange, hasBegun }) => {
    if (isTimeout && !hasBegun) return undefined;
    exchange.handlerThrew(error);
    return hasBegun || exchange.overtaken ? exchange.fail(error) : undefined;
  });
  if (releases.some(isPending)) Promise.all(releases).then(() => next(error));
  else next(error);
}
