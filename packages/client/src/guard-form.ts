import type { Answer } from './answer.js';
import { type Client, createClient } from './client.js';
import { bodyOf, disable, isSubmitButton, putToken, type Submission, submissionOf, TOKEN_FIELD } from './form.js';
import { checkOptions, wholeNumber } from './options.js';
import { sentTokens } from './sent-tokens.js';
import { sleep } from './time.js';

// Spelled this way so that a Node project without the DOM's types can import the package.
type FormElement = typeof globalThis extends { HTMLFormElement: { prototype: infer Form } } ? Form : never;

export interface GuardFormOptions {
  /** The route that answers a POST with `{ token }`. */
  tokenUrl: string | URL;
  /** Send the form by script, with retries, and stay on the page. Without it, the browser submits and navigates. */
  onAnswer?: (answer: Answer) => unknown;
  /** No token, or no answer. The form is usable again. Default: `reportError`. */
  onError?: (error: unknown) => void;
  /** For headers and retry limits of your own. */
  client?: Client;
  /** When to enable a form whose page has stayed: after Stop, a download or a 204. Default 10 s. */
  unlockAfterMs?: number;
}

export interface FormGuard {
  /** Makes the next submission a new request, even with the same content. */
  reset(): void;
  /** Stops guarding. */
  remove(): void;
}

// After these the server has not settled the token, and an earlier submission may yet have spent it.
const UNSETTLED_STATUSES = new Set([401, 403, 408, 409, 413, 423, 425, 429]);

/**
 * Sends a form with a one-time token, and disables its submit buttons meanwhile. The token is fetched on submit,
 * so it can't expire while the user types.
 *
 * @example
 * guardForm(document.querySelector('form'), { tokenUrl: '/token' });
 */
export function guardForm(form: FormElement, options: GuardFormOptions): FormGuard {
  if (form?.nodeName !== 'FORM') throw new TypeError('guardForm needs a <form> element.');
  if (!options?.tokenUrl) throw new TypeError('Option "tokenUrl" is required: the route that issues tokens.');
  checkOptions(options, ['tokenUrl', 'onAnswer', 'onError', 'client', 'unlockAfterMs']);
  const { tokenUrl, onAnswer, onError = reportError, client = createClient() } = options;
  const unlockAfterMs = wholeNumber('unlockAfterMs', options.unlockAfterMs ?? 10_000, 1);

  const sent = sentTokens();
  const guarding = new AbortController();
  let unsettledToken: string | undefined;
  let busy = false;
  let enable = (): void => {};
  /** Set while the guard's own submit event passes through the page's listeners. */
  let passing: ((event: Event) => void) | undefined;

  /** Whether the browser took the submission: the page's own listeners, or validation, may stop it. */
  function pass(action: string, submitter: HTMLElement | null, freshToken: string): boolean {
    // The content is final only here: the user may have typed on, and the page's listeners may fill fields.
    const chooseToken = ({ formData }: FormDataEvent): void =>
      formData.set(TOKEN_FIELD, sent.tokenFor(action, formData, freshToken));
    let passed: Event | undefined;
    putToken(form, freshToken);
    form.addEventListener('formdata', chooseToken);
    passing = (event: Event): void => {
      passed = event;
    };
    // A disabled button's name and value would be left out.
    enable();
    try {
      form.requestSubmit(submitter);
    } finally {
      passing = undefined;
      form.removeEventListener('formdata', chooseToken);
      enable = disable(form);
    }
    return passed?.defaultPrevented === false;
  }

  async function navigate(submission: Submission, submitter: HTMLElement | null): Promise<void> {
    const token = await client.token(tokenUrl);
    // A form ignores `requestSubmit` until its current submit event is over.
    await sleep(0);
    if (guarding.signal.aborted || !pass(submission.action, submitter, token)) return;
    await new Promise<void>((resolve: () => void): void => {
      setTimeout(resolve, unlockAfterMs);
      addEventListener('pagehide', resolve, { once: true });
    });
  }

  async function send(submission: Submission): Promise<void> {
    unsettledToken ??= await client.token(tokenUrl);
    const answer = await client.post(submission.action, { body: bodyOf(submission), token: unsettledToken });
    if (settlesToken(answer)) unsettledToken = undefined;
    await onAnswer?.(answer);
  }

  async function onSubmit(event: SubmitEvent): Promise<void> {
    if (passing) return passing(event);
    if (event.defaultPrevented) return;
    const submission = submissionOf(form, event.submitter);
    if (submission.method !== 'POST') return;
    event.preventDefault();
    // The page's listeners see a navigating submission once, when it has its token.
    if (busy || !onAnswer) event.stopImmediatePropagation();
    if (busy) return;
    busy = true;
    enable = disable(form);
    try {
      await (onAnswer ? send(submission) : navigate(submission, event.submitter));
    } catch (error) {
      onError(error);
    } finally {
      enable();
      busy = false;
    }
  }

  // A quick server answers between the two clicks of a double-click, or two repeats of a held Enter key.
  function ignoreRepeat(event: MouseEvent | KeyboardEvent): void {
    const control = event.target instanceof Element ? event.target.closest('button, input') : null;
    if (!control) return;
    const repeated =
      event instanceof KeyboardEvent
        ? event.repeat && event.key === 'Enter'
        : event.detail > 1 && isSubmitButton(control);
    if (repeated) event.preventDefault();
  }

  const { signal } = guarding;
  form.addEventListener('submit', onSubmit, { signal, capture: !onAnswer });
  form.addEventListener('click', ignoreRepeat, { signal });
  form.addEventListener('keydown', ignoreRepeat, { signal });
  return {
    reset(): void {
      sent.clear();
      unsettledToken = undefined;
    },
    remove: (): void => guarding.abort(),
  };
}

function settlesToken({ status, code, outcome }: Answer): boolean {
  if (outcome === 'answer-lost' || code === 'token-invalid') return true;
  return status < 500 && !UNSETTLED_STATUSES.has(status);
}
