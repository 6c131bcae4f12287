// A record is one string key: `ow:` and its id, holding its version and then its data, with Redis's own expiry.
import { type Operation, type Outcome, unreadable, VERSION_LENGTH } from '@onceward/core/store';

export const KEY_PREFIX = 'ow:';
const EXPECT_NONE = '.'.repeat(VERSION_LENGTH);

// Each answer opens with one of these, or with the time to live of the value that follows it.
const NO_EXPIRY = -1;
const NONE = -2;
const SWAPPED = -3;
const FAILED = -4;

/** Ends each operation in the script's one argument. UTF-8 never holds this byte. */
const END = 0xff;

/**
 * An operation is empty to read, or the expected version and, unless it removes, `<ttl> <new value>`.
 * It has no `#!lua` line and reads before it writes, so a Redis that is full or read-only still serves replays.
 */
export const SCRIPT = `
local call, sub, find = redis.pcall, string.sub, string.find
local operations, start = ARGV[1], 1
local values, written = redis.call('MGET', unpack(KEYS)), {}
local answers, count = {}, 0
for i = 1, #KEYS do
  local key, found, result = KEYS[i], values[i], false
  local stop = find(operations, '\\${END}', start, true)
  if written[key] then found = redis.call('GET', key) end
  if stop > start then
    local expected, rest = sub(operations, start, start + ${VERSION_LENGTH - 1}), start + ${VERSION_LENGTH}
    local matches = expected == '${EXPECT_NONE}'
    if found then matches = not matches and sub(found, 1, ${VERSION_LENGTH}) == expected end
    if matches and rest < stop then
      local space = find(operations, ' ', rest, true)
      local value, ttl = sub(operations, space + 1, stop - 1), sub(operations, rest, space - 1)
      result = call('SET', key, value, 'PX', ttl, found and 'XX' or 'NX')
    elseif matches then
      result = found and call('DEL', key) or not found and call('EXISTS', key) == 0
    end
  end
  start, count = stop + 1, count + 1
  -- MGET gives nothing for a key of another type, which must not pass for absent.
  if not result and not found then result = call('GET', key) end
  if type(result) == 'table' and result.err then
    answers[count], answers[count + 1], count = ${FAILED}, result.err, count + 1
  elseif result then
    answers[count], written[key] = ${SWAPPED}, true
  elseif found then
    -- PTTL's own negative codes must not be taken for this script's.
    local ttl = call('PTTL', key)
    answers[count], answers[count + 1], count = ttl < ${NO_EXPIRY} and 0 or ttl, found, count + 1
  else
    answers[count] = ${NONE}
  end
end
return answers`;

export type Arguments = (string | number | Buffer)[];

function textOf(operation: Operation): string {
  if (operation.kind === 'read') return '';
  const { expected = EXPECT_NONE, next } = operation;
  return next ? `${expected}${next.ttlMs} ${next.version}${next.data}` : expected;
}

/** The operations go as one buffer: the driver's work is by the argument, and it would measure and copy text twice. */
export function argumentsFor(operations: readonly Operation[], keyPrefix: string): Arguments {
  const texts = operations.map(textOf);
  const bytes = Buffer.allocUnsafe(texts.reduce((most, text) => most + 3 * text.length + 1, 0));
  let length = 0;
  for (const text of texts) {
    length += bytes.write(text, length);
    bytes[length++] = END;
  }
  const list: Arguments = [operations.length];
  for (const { id } of operations) list.push(keyPrefix + id);
  list.push(bytes.subarray(0, length));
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
