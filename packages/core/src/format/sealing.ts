// A sealed result is `s`, 8 characters that name the key, then base64url of: salt, AES-256-GCM ciphertext, tag.
import { createCipheriv, createDecipheriv, createHmac, randomBytes } from 'node:crypto';
import { unreadable } from '../errors.js';
import type { Rule } from '../rules.js';

export interface EncryptionOptions {
  /** Each is 32 random bytes, as bytes or as base64 or hex text. The first seals; any of them opens. */
  keys: readonly (string | Uint8Array)[];
}

const KEY_BYTES = 32;
const NAME_LENGTH = 8;
const SALT_BYTES = 12;
const TAG_BYTES = 16;

function keyBytes(key: unknown): Buffer | undefined {
  if (key instanceof Uint8Array) return Buffer.from(key);
  if (typeof key !== 'string') return undefined;
  const text = key.trim();
  if (/^[0-9a-f]{64}$/i.test(text)) return Buffer.from(text, 'hex');
  return /^[\w+/-]{43}=?$/.test(text) ? Buffer.from(text, 'base64') : undefined;
}

export const encryptionRule: Rule = {
  expects: '{ keys: [newest, …older] }, each key 32 bytes, as bytes, base64 or hex (openssl rand -base64 32)',
  accepts(value) {
    const { keys, ...unknown } = Object(value) as Partial<EncryptionOptions>;
    if (!Array.isArray(keys) || keys.length === 0 || Object.keys(unknown).length > 0) return false;
    return keys.every((key) => keyBytes(key)?.length === KEY_BYTES);
  },
};

/** Each record has a key of its own, so a result opens nowhere else and no key nears GCM's limit on messages. */
function derive(key: Buffer, purpose: string): Buffer {
  return createHmac('sha256', key).update(purpose).digest();
}

export class Sealer {
  readonly #keys: Map<string, Buffer>;
  readonly #newest: [name: string, key: Buffer] | undefined;

  constructor(options: EncryptionOptions | undefined) {
    const named = (options?.keys ?? []).map((given): [string, Buffer] => {
      const key = keyBytes(given) as Buffer;
      return [derive(key, 'name').toString('base64url').slice(0, NAME_LENGTH), key];
    });
    this.#keys = new Map(named);
    this.#newest = named[0];
  }

  seal(id: string, result: string): string {
    if (!this.#newest) return result;
    const [name, key] = this.#newest;
    const salt = randomBytes(SALT_BYTES);
    const cipher = createCipheriv('aes-256-gcm', derive(key, id), salt);
    const sealed = Buffer.concat([salt, cipher.update(result), cipher.final(), cipher.getAuthTag()]);
    return `s${name}${sealed.toString('base64url')}`;
  }

  /** Results stored before encryption was turned on open as they are. */
  open(id: string, result: string): string {
    if (result[0] !== 's') return result;
    const key = this.#keys.get(result.slice(1, 1 + NAME_LENGTH));
    if (!key) throw unreadable('it was sealed with a key that is not in encryption.keys; add that key');
    try {
      const sealed = Buffer.from(result.slice(1 + NAME_LENGTH), 'base64url');
      const salt = sealed.subarray(0, SALT_BYTES);
      const decipher = createDecipheriv('aes-256-gcm', derive(key, id), salt, { authTagLength: TAG_BYTES });
      decipher.setAuthTag(sealed.subarray(-TAG_BYTES));
      return Buffer.concat([decipher.update(sealed.subarray(SALT_BYTES, -TAG_BYTES)), decipher.final()]).toString();
    } catch (cause) {
      throw unreadable('its seal is broken', cause);
    }
  }
}
