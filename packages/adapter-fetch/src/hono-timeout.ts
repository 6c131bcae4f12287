import type { Context, Next } from 'hono';

function hasTimeout(c: Context, start: number, end?: number): boolean {
  return c.req.matchedRoutes.slice(start, end).some(({ handler }) => handler.name === 'timeout');
}

/** Whether the error is that of Hono's `timeout`, placed after `position`. The handler then runs on unseen. */
export function isTimeoutBehind(c: Context, position: number): boolean {
  if (c.error?.message === 'Gateway Timeout') return true;
  return c.error !== undefined && (c.res.status === 408 || c.res.status === 504) && hasTimeout(c, position);
}

/**
 * Calls `next`, and says whether a timeout ahead answered meanwhile. Hono then drops what the handler returns, and
 * leaves an answer that looks like the handler's own. The one trace is in `finalized`: Hono sets it with each answer,
 * and reads it when a handler returns.
 */
export async function outlastsTimeout(c: Context, next: Next): Promise<boolean> {
  const { routeIndex } = c.req;
  let { finalized } = c;
  /** `left`: a tick has passed since the answer, in which the handler's own would have come back through `next`. */
  let answer = 'own' as 'own' | 'left' | 'overtook';
  Object.defineProperty(c, 'finalized', {
    get() {
      if (answer === 'left') answer = 'overtook';
      return finalized;
    },
    set(value: boolean) {
      finalized = value;
      answer = 'own';
      process.nextTick(() => {
        answer = 'left';
      });
    },
  });
  await next();
  if (answer !== 'overtook') return false;
  return [408, 503, 504].includes(c.res.status) || (c.error !== undefined && hasTimeout(c, 0, routeIndex));
}
