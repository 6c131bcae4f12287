const KEY_HEADER = 'Idempotency-Key';
export const TOKEN_HEADER = 'X-Idempotency-Token';

/** 128 random bits. `crypto.randomUUID` would do, but browsers hide it on insecure origins. */
export function newKey(): string {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte: number): string =>
    byte.toString(16).padStart(2, '0'),
  ).join('');
}

export function keyIn(headers: Headers): string | undefined {
  return headers.get(KEY_HEADER) ?? headers.get('X-Idempotency-Key') ?? undefined;
}

/** Gives the request exactly one key: the caller's, by option or by header, or else a new one. */
export function settleKey(headers: Headers, option: string | undefined): string {
  const fromHeader = keyIn(headers);
  if (fromHeader !== undefined) {
    if (option === undefined || option === fromHeader) return fromHeader;
    throw new TypeError('Option "key" and the idempotency key header differ. Give one of them.');
  }
  const key = option === undefined ? newKey() : option;
  // HTTP drops spaces at the ends of a header, which would make two keys one.
  if (typeof key !== 'string' || !/^[ -~]{1,255}$/.test(key) || key !== key.trim()) {
    throw new TypeError('Option "key" must be 1 to 255 printable ASCII characters, with no space at either end.');
  }
  headers.set(KEY_HEADER, key);
  return key;
}
