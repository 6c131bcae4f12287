export type { Answer, Outcome } from './answer.js';
export { type Client, createClient } from './client.js';
export { NoAnswerError, TokenError } from './errors.js';
export { type FormGuard, type GuardFormOptions, guardForm } from './guard-form.js';
export { newKey } from './key.js';
export type { ClientOptions, Retry, RetryOptions, SendOptions } from './options.js';
