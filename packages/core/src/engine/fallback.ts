import { hasCode } from '../errors.js';
import { union } from '../machine.js';
import { ignore, rescue } from '../maybe.js';
import { type Call, type Verdict, verdictOn } from './call.js';
import type { Engine } from './engine.js';
import { type Link, read } from './link.js';
import { sight } from './writer.js';

/** How long the fallback remembers work that the store recorded. Remembering all of it would fill it before any outage. */
const SHADOW_TTL_MS = 300_000;

/** Keeps a process from running a key twice as its store goes down and comes back. */
export async function claimWithFallback(engine: Engine, fallback: Link, call: Call): Promise<Verdict> {
  // The store knows nothing of work that ran while it was down.
  const record = await rescue(() => read(fallback.send, call.id), ignore);
  const local = record && sight(record).state;
  if (local?.phase === 'completed') return verdictOn(local, call);

  let verdict: Verdict;
  try {
    verdict = await engine.claimIn(engine.link, call);
  } catch (error) {
    // Only the store knows whether a key is held.
    if (!hasCode(error, 'store-unavailable') || call.terms.afterCrash === 'hold') throw error;
    return engine.claimIn(fallback, call);
  }
  if (verdict.kind !== 'run') return verdict;

  const terms = { ...call.terms, ttlMs: Math.min(call.terms.ttlMs, SHADOW_TTL_MS) };
  const shadow = await rescue(() => engine.claimIn(fallback, { ...call, terms }), ignore);
  if (shadow && shadow.kind !== 'run') {
    await verdict.release();
    return shadow;
  }
  if (!shadow) return verdict;
  // Points from an outage go to the store. Mere copies, which live less long, do not: the store may have forgotten them.
  const isCopy = terms.ttlMs < call.terms.ttlMs && (record?.remainingMs ?? 0) <= terms.ttlMs;
  const points = isCopy ? verdict.held.points : union(verdict.held.points, shadow.held.points);
  verdict.held = { ...verdict.held, points };
  shadow.held = { ...shadow.held, points };
  verdict.shadow = shadow;
  return verdict;
}
