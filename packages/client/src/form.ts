export const TOKEN_FIELD = '_idempotency_token';

export interface Submission {
  action: string;
  method: string;
  multipart: boolean;
  /** Without the token. */
  data: FormData;
}

/** What the browser would send. Reads attributes, because a field named "action" hides `form.action`. */
export function submissionOf(form: HTMLFormElement, submitter: HTMLElement | null): Submission {
  const attribute = (name: string): string => submitter?.getAttribute(`form${name}`) ?? form.getAttribute(name) ?? '';
  const data = new FormData(form, submitter);
  data.delete(TOKEN_FIELD);
  return {
    action: new URL(attribute('action') || document.URL, document.baseURI).href,
    method: attribute('method').toUpperCase(),
    multipart: attribute('enctype').toLowerCase() === 'multipart/form-data',
    data,
  };
}

export function bodyOf({ multipart, data }: Submission): FormData | URLSearchParams {
  if (multipart) return data;
  const fields = new URLSearchParams();
  for (const [name, value] of data) {
    fields.append(name, typeof value === 'string' ? value.replace(/\r\n?|\n/g, '\r\n') : value.name);
  }
  return fields;
}

export function putToken(form: HTMLFormElement, token: string): void {
  const field =
    form.querySelector<HTMLInputElement>(`input[name="${TOKEN_FIELD}"]`) ??
    Object.assign(document.createElement('input'), { type: 'hidden', name: TOKEN_FIELD });
  field.value = token;
  // Ahead of any file, for servers that read a multipart body as it arrives.
  form.prepend(field);
}

export function isSubmitButton(element: Element): element is HTMLButtonElement | HTMLInputElement {
  return (element instanceof HTMLButtonElement || element instanceof HTMLInputElement) && element.type === 'submit';
}

/** Returns the undo, which leaves alone the buttons that were disabled already. */
export function disable(form: HTMLFormElement): () => void {
  const buttons = [...form.elements]
    .filter(isSubmitButton)
    .filter((button: Element): boolean => !button.matches(':disabled'));
  for (const button of buttons) button.disabled = true;
  form.setAttribute('aria-busy', 'true');
  return (): void => {
    for (const button of buttons) button.disabled = false;
    form.removeAttribute('aria-busy');
  };
}
