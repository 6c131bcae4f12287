import { PassThrough, type Readable } from 'node:stream';
import { clearImmediate, setImmediate } from 'node:timers';
import type { Answer } from '../format/answers.js';
import { ignore } from '../maybe.js';
import { BodyCopy } from './body-copy.js';
import type { Exchange, Made } from './exchange.js';

/** What to send: another answer altogether, the body in one piece, or a stream of it. */
export type Relayed = { readonly instead: Answer } | { readonly body: Buffer | Readable };

/**
 * Passes a streamed body on while it copies it, and ends it only once it is stored. A body that fits `maxResultBytes`
 * is read to its end whatever the client does; a larger one moves at the client's pace.
 * Rejects if the source fails before anything has gone out.
 */
export function relay(
  exchange: Exchange,
  head: Omit<Made, 'body'>,
  declaredLength: number,
  source: AsyncIterable<string | Uint8Array>,
): Promise<Relayed> {
  return new Promise((resolve, reject) => {
    const copy = new BodyCopy(exchange.maxResultBytes);
    const unsent: Uint8Array[] = [];
    let sink: PassThrough | undefined;

    const flush = (): void => {
      if (copy.length < declaredLength) for (const chunk of unsent.splice(0)) sink?.write(chunk);
    };
    const startStreaming = (): void => {
      if (sink || declaredLength === 0) return;
      sink = new PassThrough().on('error', ignore).on('close', () => exchange.hungUp());
      flush();
      resolve({ body: sink });
    };
    // Most bodies are all there at once, and need no stream.
    const patience = setImmediate(startStreaming);

    async function pump(): Promise<void> {
      for await (const chunk of source) {
        const bytes = copy.add(chunk);
        if (copy.overflowed) startStreaming();
        if (sink?.destroyed || declaredLength === 0) {
          if (copy.overflowed || exchange.abandoned) break;
          continue;
        }
        unsent.push(bytes);
        if (sink) flush();
        if (copy.overflowed && sink?.writableNeedDrain) await drainedOrClosed(sink);
      }
      clearImmediate(patience);
      const instead = await exchange.finish({ ...head, body: exchange.abandoned ? undefined : copy.whole });
      const rest = unsent.length === 1 ? (unsent[0] as Buffer) : Buffer.concat(unsent);
      if (!sink) resolve(instead ? { instead } : { body: rest });
      else if (instead) sink.destroy(new Error('Another attempt has taken over this request.'));
      else sink.end(rest);
    }

    pump().catch(async (error) => {
      clearImmediate(patience);
      await exchange.fail(error);
      if (sink) sink.destroy(error);
      else reject(error);
    });
  });
}

function drainedOrClosed(sink: PassThrough): Promise<void> {
  return new Promise((resolve) => {
    const proceed = (): void => {
      sink.off('drain', proceed).off('close', proceed);
      resolve();
    };
    sink.on('drain', proceed).on('close', proceed);
  });
}
