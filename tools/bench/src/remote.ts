import type { ChildProcess } from 'node:child_process';

export interface Request {
  method: string;
  args: unknown[];
}

export interface Reply {
  value?: unknown;
  error?: string;
}

/** The async methods of a worker, to be called one at a time. */
export function remote<Methods extends object>(child: ChildProcess): Methods {
  const ask = (request: Request): Promise<unknown> =>
    new Promise((resolve, reject) => {
      const ended = (): void => reject(new Error(`The process ended during ${request.method}.`));
      child.once('exit', ended).once('message', ({ value, error }: Reply) => {
        child.off('exit', ended);
        if (error) reject(new Error(error));
        else resolve(value);
      });
      child.send(request, (error) => error && reject(error));
    });
  return new Proxy({} as Methods, {
    get:
      (_, method: string) =>
      (...args: unknown[]) =>
        ask({ method, args }),
  });
}
