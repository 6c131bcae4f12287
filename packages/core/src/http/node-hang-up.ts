// When a client hangs up, Node closes the response, and pipes and file senders stop writing to it.
// The retry needs the whole answer, so here the response is kept open for the recorder alone.
import { OutgoingMessage, type ServerResponse } from 'node:http';
import type { Readable } from 'node:stream';
import type { Recorder } from './node-response.js';

export function outliveHangUp(recorder: Recorder): void {
  const { response, exchange } = recorder;

  const goUnheard = (): void => {
    exchange.hungUp();
    if (recorder.phase !== 'recording' || recorder.unheard) return;
    recorder.unheard = true;
    reopen(response);
    response.emit('drain');
  };

  response.on('close', () => {
    // Listeners after this one still see the response as closed.
    if (recorder.phase === 'recording') process.nextTick(goUnheard);
  });
  if (response.destroyed) goUnheard();

  response.on('pipe', (source: Readable) => {
    if (recorder.phase !== 'recording') return;
    const { socket } = response;
    // A pipe stops at the response's `close`, which a detached response never gets.
    const shield = (): void => {
      if (recorder.phase !== 'recording' || response.destroyed || response.socket !== socket) return;
      response.detachSocket?.(socket as NonNullable<typeof socket>);
      goUnheard();
      source.resume();
    };
    socket?.prependOnceListener('close', shield);
    source.once('end', () => socket?.off('close', shield));
    source.once('close', () => {
      socket?.off('close', shield);
      if (source.readableEnded || recorder.phase !== 'recording') return;
      // A source that failed before the answer began leaves the app free to answer with an error.
      if (source.errored && (recorder.hasBegun || response.destroyed || recorder.unheard))
        exchange.fail(source.errored);
      else if (recorder.unheard) recorder.cutShort();
    });
  });
}

/** Makes a closed response look like one that is still waiting for its socket. */
function reopen(response: ServerResponse): void {
  if (!(response instanceof OutgoingMessage)) return;
  // The server and loggers have had their last event. The next `finish` and `close` are for whoever writes from now on.
  response.removeAllListeners('finish');
  if (response.destroyed) response.removeAllListeners('close');
  Object.assign(response, { destroyed: false, _closed: false, finished: false, socket: null });
}

/** Tells whoever is writing to an unheard response that it is over. */
export function closeUnheard(response: ServerResponse, finished: boolean): void {
  if (response instanceof OutgoingMessage) Object.assign(response, { destroyed: true, _closed: true, finished });
  if (finished) response.emit('finish');
  response.emit('close');
}

/** Gives a response whose head has gone out a blank one, for an answer that only the recorder will hear. */
export function divertHeaders(response: ServerResponse): void {
  const blank = new OutgoingMessage();
  for (const name of ['setHeader', 'appendHeader', 'removeHeader', 'getHeader', 'getHeaders', 'hasHeader'] as const) {
    Object.assign(response, { [name]: blank[name].bind(blank) });
  }
  Object.defineProperties(response, { headersSent: { value: false } });
  reopen(response);
}
