import type { Identity } from './answer.js';

/** The tries or the time ran out with no whole answer. The write may have happened: resend with `key` and `token`. */
export class NoAnswerError extends Error {
  override readonly name = 'NoAnswerError';
  readonly key: string | undefined;
  readonly token: string | undefined;
  readonly tries: number;

  constructor({ key, token }: Identity, tries: number, cause: unknown) {
    const advice = key === undefined ? '' : " It may have run: send it again with this error's key and token.";
    super(`The request got no answer in ${tries} ${tries === 1 ? 'try' : 'tries'}.${advice}`, { cause });
    this.key = key;
    this.token = token;
    this.tries = tries;
  }
}

/** No token could be fetched, so the write was never sent. */
export class TokenError extends Error {
  override readonly name = 'TokenError';
  /** The status of the token route's answer, if it gave one. */
  readonly status: number | undefined;

  constructor(status: number | undefined, cause?: unknown) {
    const problem = status === undefined ? 'did not answer' : `answered ${status} without { token }`;
    super(`The token route ${problem}. The write was not sent.`, { cause });
    this.status = status;
  }
}
