// A primary that has been replaced looks, to itself, just like one whose replicas have died. The sentinels know which.
import type { Redis, RedisOptions } from 'ioredis';
import { askOnce, type Survey } from './survey.js';

function field(reply: readonly string[], name: string): string {
  return reply[reply.findIndex((item, index) => index % 2 === 0 && item === name) + 1] ?? '';
}

/** Whether it names this primary, has no failover in view, and sees no live replica that has left it. */
async function approves(sentinel: Redis, name: string, { runId, followers }: Survey): Promise<boolean> {
  const [primary, replicas] = await Promise.all([
    sentinel.call('SENTINEL', 'MASTER', name) as Promise<string[]>,
    sentinel.call('SENTINEL', 'REPLICAS', name) as Promise<string[][]>,
  ]);
  const live = replicas.filter((replica) => !/s_down|disconnected/.test(field(replica, 'flags')));
  return field(primary, 'runid') === runId && field(primary, 'flags') === 'master' && live.length <= followers;
}

/** Whether a write may count with no replica. Only a failover's leader knows of it, so one objection is enough. */
export async function mayStandAlone(primary: Redis, survey: Survey, timeoutMs: number): Promise<boolean> {
  const { sentinels = [], name = '', sentinelUsername, sentinelPassword, sentinelTLS } = primary.options;
  const login = { username: sentinelUsername, password: sentinelPassword, tls: sentinelTLS };
  const plain: RedisOptions = { db: 0, protocol: 2, replyMapping: 'legacy', ...login };
  const answers = await Promise.all(
    sentinels.map(({ host, port = 26379 }) =>
      askOnce(primary, { ...plain, host, port }, timeoutMs, (sentinel) => approves(sentinel, name, survey)),
    ),
  );
  return !answers.includes(false) && 2 * answers.filter(Boolean).length > answers.length;
}
