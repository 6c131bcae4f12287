// A record is one string key: `ow:` and its id, holding its version and then its data, with Redis's own expiry.
import { type Operation, type Outcome, unreadable, VERSION_LENGTH } from '@onceward/core/store';

export const KEY_PREFIX = 'ow:';
const EXPECT_NONE = '.'.repeat(VERSION_LENGTH);

// Each answer opens with one of these, or with the time to live of the value that follows it.
const NO_EXPIRY = -1;
const NONE = -2;
const SWAPPED = -3;
const FAILED = -4;

/**
 * Each key has one argument: empty to read, or the expected version and, unless it removes, `<ttl> <new value>`.
 * It has no `#!lua` line and reads before it writes, so a Redis that is full or read-only still serves replays.
 */
export const SCRIPT = `
local answers, count = {}, 0
local call, sub = redis.pcall, string.sub
for i = 1, #KEYS do
  local key, operation = KEYS[i], ARGV[i]
  local result = call('GET', key)
  local expected = sub(operation, 1, ${VERSION_LENGTH})
  local matches = expected == '${EXPECT_NONE}'
  if result then
    matches = not matches and expected ~= '' and type(result) == 'string' and sub(result, 1, ${VERSION_LENGTH}) == expected
  end
  if matches then
    local space = string.find(operation, ' ', ${VERSION_LENGTH + 1}, true)
    if space then
      result = call('SET', key, sub(operation, space + 1), 'PX', sub(operation, ${VERSION_LENGTH + 1}, space - 1))
    else
      result = call('DEL', key)
    end
  end
  count = count + 1
  if type(result) == 'table' and result.err then
    answers[count], answers[count + 1], count = ${FAILED}, result.err, count + 1
  elseif matches then
    answers[count] = ${SWAPPED}
  elseif result then
    -- PTTL's own negative codes must not be taken for this script's.
    local ttl = call('PTTL', key)
    answers[count], answers[count + 1], count = ttl < ${NO_EXPIRY} and 0 or ttl, result, count + 1
  else
    answers[count] = ${NONE}
  end
end
return answers`;

export function argumentsFor(operations: readonly Operation[], keyPrefix: string): (string | number)[] {
  const list: (string | number)[] = [operations.length];
  for (const { id } of operations) list.push(keyPrefix + id);
  for (const operation of operations) {
    if (operation.kind === 'read') {
      list.push('');
      continue;
    }
    const { expected = EXPECT_NONE, next } = operation;
    list.push(next ? `${expected}${next.ttlMs} ${next.version}${next.data}` : expected);
  }
  return list;
}

export function outcomesOf(reply: readonly (string | number)[]): (Outcome | Error)[] {
  const outcomes: (Outcome | Error)[] = [];
  for (let index = 0; index < reply.length; index++) {
    const code = Number(reply[index]);
    if (code === SWAPPED) outcomes.push('swapped');
    else if (code === NONE) outcomes.push(undefined);
    else if (code === FAILED) outcomes.push(failure(String(reply[++index])));
    else outcomes.push(record(reply[++index] as string, code));
  }
  return outcomes;
}

function record(value: string, ttlMs: number): Outcome {
  const remainingMs = ttlMs === NO_EXPIRY ? Number.POSITIVE_INFINITY : ttlMs;
  return { version: value.slice(0, VERSION_LENGTH), data: value.slice(VERSION_LENGTH), remainingMs };
}

function failure(message: string): Error {
  return message.includes('WRONGTYPE') ? unreadable('its Redis key holds another type') : new Error(message);
}
