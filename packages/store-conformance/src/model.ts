// What a key should do, written apart from the engine. Time passes in whole hours.
import { FAILED } from './running.js';

export const LEASE_HOURS = 2;
export const TTL_HOURS = 3;

export interface Owner {
  readonly payload: string;
  readonly number: number;
  readonly points: string[];
}

interface Entry {
  readonly owner: Owner;
  readonly phase: 'processing' | 'released' | 'completed';
  readonly result?: string;
  readonly writtenAt: number;
}

export class Model {
  #now = 0;
  #entry: Entry | undefined;

  /** As `inspect` should report it. */
  get inspection(): object | undefined {
    if (!this.#entry) return undefined;
    const { owner, phase, result } = this.#entry;
    const recoveryPoints = phase === 'completed' ? [] : owner.points;
    return { state: this.#lapsed ? 'lapsed' : phase, attempt: owner.number, recoveryPoints, result };
  }

  get #lapsed(): boolean {
    return this.#entry?.phase === 'processing' && this.#now - this.#entry.writtenAt >= LEASE_HOURS;
  }

  wait(hours: number): void {
    this.#now += hours;
    const lifetime = TTL_HOURS + (this.#entry?.phase === 'processing' ? LEASE_HOURS : 0);
    if (this.#entry && this.#now - this.#entry.writtenAt >= lifetime) this.#entry = undefined;
  }

  /** The new owner, or the caller's answer. */
  claim(payload: string): Owner | string {
    const entry = this.#entry;
    const isFree = entry?.phase === 'released' || this.#lapsed;
    if (entry && !(isFree && entry.owner.payload === payload)) return this.#answerTo(payload);
    const number = (entry?.owner.number ?? 1) + (this.#lapsed ? 1 : 0);
    const owner = { payload, number, points: [...(entry?.owner.points ?? [])] };
    this.#write(owner, 'processing');
    return owner;
  }

  /** Whether the owner still holds the key. */
  renew(owner: Owner, point: string): boolean {
    if (!this.#holds(owner)) return false;
    owner.points.push(point);
    this.#write(owner, 'processing');
    return true;
  }

  complete(owner: Owner, result: string): string {
    if (this.#holds(owner)) this.#write(owner, 'completed', result);
    return this.#answerTo(owner.payload);
  }

  release(owner: Owner): string {
    if (!this.#holds(owner)) return FAILED;
    if (owner.number > 1 || owner.points.length > 0) this.#write(owner, 'released');
    else this.#entry = undefined;
    return FAILED;
  }

  /** An owner whose record is gone writes it anew. */
  #holds(owner: Owner): boolean {
    return !this.#entry || this.#entry.owner === owner;
  }

  #write(owner: Owner, phase: Entry['phase'], result?: string): void {
    this.#entry = { owner, phase, result, writtenAt: this.#now };
  }

  #answerTo(payload: string): string {
    return this.#entry?.owner.payload === payload ? (this.#entry.result ?? 'in-progress') : 'mismatch';
  }
}
