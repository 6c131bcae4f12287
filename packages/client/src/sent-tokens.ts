import { TOKEN_FIELD } from './form.js';

type Tokens = Record<string, string>;

export interface SentTokens {
  /** The token that this content has gone out with, or else `fresh`, which it keeps from now on. */
  tokenFor(action: string, data: FormData, fresh: string): string;
  clear(): void;
}

/**
 * The tokens that a form has gone out with, by content. A page that navigates never learns whether its write
 * happened, so the same content must go out with the same token. They are kept in the history entry, since the
 * back button may load the page anew.
 */
export function sentTokens(): SentTokens {
  const [navigation] = performance.getEntriesByType('navigation') as PerformanceNavigationTiming[];
  let tokens: Tokens = navigation?.type === 'back_forward' ? { ...history.state?.onceward } : {};
  const save = (onceward: Tokens): void => history.replaceState({ ...history.state, onceward }, '');
  return {
    tokenFor(action: string, data: FormData, fresh: string): string {
      const digest = digestOf(action, data);
      const token = tokens[digest] ?? fresh;
      tokens[digest] = token;
      save({ ...history.state?.onceward, [digest]: token });
      return token;
    },
    clear(): void {
      const kept: Tokens = { ...history.state?.onceward };
      for (const digest of Object.keys(tokens)) delete kept[digest];
      if (Object.keys(tokens).length > 0) save(kept);
      tokens = {};
    },
  };
}

/** FNV-1a, as insecure origins lack `crypto.subtle`. What the user typed stays out of the browser's history. */
function digestOf(action: string, data: FormData): string {
  const fields = [...data].filter(([name]: [string, unknown]): boolean => name !== TOKEN_FIELD);
  const text = JSON.stringify([action, fields], (_name: string, value: unknown): unknown =>
    // An empty file field is a new nameless file, dated now, each time it is read.
    value instanceof File ? value.name && [value.name, value.size, value.lastModified] : value,
  );
  let hash = 0x811c9dc5;
  for (const byte of new TextEncoder().encode(text)) hash = Math.imul(hash ^ byte, 0x01000193);
  return (hash >>> 0).toString(16);
}
