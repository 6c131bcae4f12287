// Queries and forms, reduced to what they mean. Nothing that a handler could tell apart is merged.
import { MIMEType } from 'node:util';
import { IdempotencyError } from '../errors.js';

const MAX_FIELDS = 10_000;

export type Field = readonly [name: string, ...content: unknown[]];

/** Fields of one name keep their order, which makes them a list. `items[]` and `items[0]` count as one name too. */
export function inNameOrder<Item>(items: Item[], nameOf: (item: Item) => string): Item[] {
  const named = items.map((item) => ({ item, name: nameOf(item).replace(/\[\].*/s, '') }));
  return named.sort((a, b) => (a.name < b.name ? -1 : Number(a.name > b.name))).map(({ item }) => item);
}

/** To bytes, one in each character: decoding a charset could merge what differs. */
function decode(text: string): string {
  return text.replace(/\+|%[0-9a-f]{2}/gi, (code) => String.fromCharCode(Number.parseInt(code.slice(1) || '20', 16)));
}

function limit(count: number): void {
  if (count <= MAX_FIELDS) return;
  throw new IdempotencyError('request-too-large', `The form has more than ${MAX_FIELDS} fields. Send fewer.`);
}

/** `text` has one byte in each character. */
export function urlEncodedFields(text: string): Field[] {
  const pairs = text.split('&', MAX_FIELDS + 1);
  limit(pairs.length);
  const fields = pairs.filter(Boolean).map((pair): Field => {
    const equals = pair.indexOf('=');
    return equals < 0 ? [decode(pair), ''] : [decode(pair.slice(0, equals)), decode(pair.slice(equals + 1))];
  });
  return inNameOrder(fields, ([name]) => name);
}

/**
 * Each part's name, bytes and headers, without the boundary. A form parser would drop headers and mend charsets, and so
 * merge requests that differ. Gives `undefined` for a malformed body.
 */
export function multipartFields(body: Buffer, contentType: string): Field[] | undefined {
  const boundary = new MIMEType(contentType).params.get('boundary');
  if (!boundary) return undefined;
  const delimiter = Buffer.from(`\r\n--${boundary}`, 'latin1');
  const fields: Field[] = [];
  const opensAtOnce = body.subarray(0, delimiter.length - 2).equals(delimiter.subarray(2));
  for (let at = opensAtOnce ? -2 : body.indexOf(delimiter); at !== -1; ) {
    const start = at + delimiter.length;
    if (body.toString('latin1', start, start + 2) === '--') return inNameOrder(fields, ([name]) => name);
    at = body.indexOf(delimiter, start);
    const part = body.subarray(start, Math.max(start, at));
    const headEnd = part.indexOf('\r\n\r\n');
    if (headEnd < 0) return undefined;
    const lines = part.toString('latin1', 0, headEnd).split('\r\n');
    const headers = lines.map((line) => line.replace(/^([\w-]+):\s*/, (_, name) => `${name.toLowerCase()}:`));
    const disposition = headers.find((line) => line.startsWith('content-disposition:')) ?? '';
    const [, quoted, bare] = /; ?name=(?:"([^"]*)"|([^;]*))/i.exec(disposition) ?? [];
    limit(fields.push([quoted ?? bare ?? '', part.subarray(headEnd + 4), headers.sort()]));
  }
  return undefined;
}
