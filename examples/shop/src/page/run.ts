import { createClient, type SendOptions } from '@onceward/client';

export interface Try {
  start: number;
  end?: number;
  tone: 'pending' | 'ran' | 'twice' | 'replayed' | 'refused' | 'lost';
  label: string;
}

/** One logical request, and the tries that the client made for it. */
export interface Lane {
  name: string;
  tries: Try[];
}

interface Mishap {
  path?: string;
  loseFirstAnswer?: boolean;
}

/** One play of a scenario. It sends through the real client, and notes what becomes of every try. */
export class Run {
  readonly lanes: Lane[] = [];
  readonly guarded: boolean;
  readonly #began = performance.now();
  #ordered = false;

  constructor(guarded: boolean) {
    this.guarded = guarded;
  }

  get now(): number {
    return performance.now() - this.#began;
  }

  async send(name: string, options: SendOptions, { path = '/orders', loseFirstAnswer }: Mishap = {}): Promise<void> {
    const tries: Try[] = [];
    this.lanes.push({ name, tries });
    const watchedFetch = async (request: Request, init: RequestInit): Promise<Response> => {
      const current: Try = { start: this.now, tone: 'pending', label: 'sent' };
      tries.push(current);
      try {
        const response = await fetch(request, init);
        const outcome = await this.#describe(response.clone());
        if (loseFirstAnswer && tries.length === 1) throw new TypeError('The answer was lost.');
        Object.assign(current, outcome, { end: this.now });
        return response;
      } catch (error) {
        Object.assign(current, { tone: 'lost', label: 'answer lost', end: this.now });
        throw error;
      }
    };
    const client = createClient({ fetch: watchedFetch, retries: 4, headers: { Accept: 'application/json' } });
    await client.post(this.guarded ? path : '/unprotected/orders', options);
  }

  async #describe(response: Response): Promise<Pick<Try, 'tone' | 'label'>> {
    const { status, ok, headers } = response;
    if (headers.has('Idempotent-Replayed')) return { tone: 'replayed', label: `${status} replayed` };
    if (!ok) return { tone: 'refused', label: `${status} ${(await response.json()).code ?? 'failed'}` };
    if (this.#ordered) return { tone: 'twice', label: `${status} ordered again` };
    this.#ordered = true;
    return { tone: 'ran', label: `${status} ordered` };
  }
}
