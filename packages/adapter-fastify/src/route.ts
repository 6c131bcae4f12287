import {
  type Admission,
  type Answer,
  applyHeaders,
  chain,
  type Guard,
  hideToken,
  type Maybe,
  rescue,
  type Snapshot,
  settle,
} from '@onceward/core/http';
import type { FastifyReply, FastifyRequest, RouteOptions } from 'fastify';
import { headersOf, prepare, untilClosed } from './reply.js';
import { Run } from './run.js';
import { FastifyView } from './view.js';

export const PROGRESS = Symbol('onceward.progress');

/** How far one request has come. */
interface Progress {
  readonly view: FastifyView;
  snapshot: Snapshot | undefined;
  run: Run | undefined;
  replayed: Answer | undefined;
}

type Request = FastifyRequest & { [PROGRESS]?: Progress | null };
type Done = (error?: Error | null, payload?: unknown) => void;

function progressOf(request: Request, reply: FastifyReply): Progress {
  request[PROGRESS] ??= {
    view: new FastifyView(request, reply),
    snapshot: undefined,
    run: undefined,
    replayed: undefined,
  };
  return request[PROGRESS];
}

function first<Hook>(ours: unknown, theirs: Hook | Hook[] | undefined): Hook[] {
  return [ours as Hook].concat(theirs ?? []);
}

/** Wires a route to its guard. The claim is made in place of the handler, so every hook, auth included, runs first. */
export function protect(route: RouteOptions, guardOf: () => Guard<FastifyRequest>): void {
  const { handler } = route;

  /** A hook's body. If `step` fails, the request is refused at once. */
  function beforehand<T>(
    request: FastifyRequest,
    reply: FastifyReply,
    done: Done,
    step: () => Maybe<T>,
    use?: (value: T) => void,
  ): void {
    const proceed = (value: T): void => {
      use?.(value);
      done();
    };
    settle(step, proceed, (error) => {
      rescue(() => void reply.send(prepare(reply, guardOf().refuse(request, error))), done as (error: unknown) => void);
    });
  }

  // A multipart parser hands out the raw stream piece by piece, and leaves no body behind to compare.
  route.preParsing = first((request: FastifyRequest, reply: FastifyReply, _payload: unknown, done: Done) => {
    const { view } = progressOf(request, reply);
    const guard = guardOf();
    if (!view.isMultipart || !guard.needsSnapshot(view) || !guard.needsBody(view)) return done();
    beforehand(request, reply, done, () => view.body(guard.maxRequestBytes));
  }, route.preParsing);

  // Validation fills in defaults and drops unknown members.
  route.preValidation = first((request: FastifyRequest, reply: FastifyReply, done: Done) => {
    const progress = progressOf(request, reply);
    const guard = guardOf();
    if (!guard.needsSnapshot(progress.view)) return done();
    const keep = (snapshot: Snapshot): void => {
      progress.snapshot = snapshot;
      hideToken(request.body);
    };
    beforehand(request, reply, done, () => guard.snapshot(request, progress.view), keep);
  }, route.preValidation);

  route.handler = function guarded(request, reply) {
    const progress = progressOf(request, reply);
    const callHandler = (): unknown => {
      progress.view.handOver();
      return handler.call(this, request, reply);
    };
    return chain(guardOf().admit(request, progress.view, progress.snapshot), (admission: Admission) => {
      // A timeout may have answered while the store was being asked. The handler must not start after that.
      if (reply.sent) {
        if (admission.kind === 'run') admission.fail(new Error('The request was answered before its handler began.'));
        return undefined;
      }
      if (admission.kind === 'pass') return callHandler() ?? untilClosed(reply);
      if (admission.kind === 'answer') {
        if ('idempotent-replayed' in admission.answer.headers) progress.replayed = admission.answer;
        return untilClosed(reply.send(prepare(reply, admission.answer)));
      }
      request.idempotency = admission.attempt;
      progress.run = new Run(reply, admission);
      return progress.run.call(callHandler);
    });
  };

  route.onError = first((request: Request, _reply: FastifyReply, error: { code?: string }, done: Done) => {
    if (error?.code === 'FST_ERR_HANDLER_TIMEOUT') request[PROGRESS]?.run?.exchange.timedOut();
    done();
  }, route.onError);

  // First among the route's hooks, and so ahead of compression.
  route.onSend = first((request: Request, reply: FastifyReply, payload: unknown, done: Done) => {
    const progress = request[PROGRESS];
    if (progress?.replayed) {
      // The app-wide hooks have already shaped what was stored, so their work on this payload is dropped.
      const { headers, body } = progress.replayed;
      progress.replayed = undefined;
      if (headers['content-type']) applyHeaders({ 'content-type': headers['content-type'] }, headersOf(reply));
      else reply.removeHeader('content-type');
      return done(null, body.length === 0 ? null : body);
    }
    const run = progress?.run;
    if (!run) return done(null, payload);
    settle(
      () => run.send(payload),
      (next) => done(null, next),
      done as (error: unknown) => void,
    );
  }, route.onSend);
}
