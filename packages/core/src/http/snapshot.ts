import { setupError } from '../errors.js';
import { fingerprint } from '../format/fingerprint.js';
import { chain, isPending, type Maybe } from '../maybe.js';
import { contentOf } from './content.js';
import { urlEncodedFields } from './forms.js';
import { endOfTurn } from './turn.js';
import { type Body, pathOf, type RequestView } from './view.js';

/** What a request was before validation or the handler could change it. */
export interface Snapshot {
  readonly fingerprint: string;
  readonly formToken: unknown;
}

/** RFC 6750's way to send a bearer token in a URL. A retry may carry a fresh one. */
const ACCESS_TOKEN = 'access_token';

function targetOf({ method, url }: RequestView): unknown[] {
  const path = pathOf(url);
  const query = url.slice(path.length + 1);
  return [method, path, query === '' ? [] : urlEncodedFields(query).filter(([name]) => name !== ACCESS_TOKEN)];
}

/** What a function such as `(req) => ({ amount: req.body?.amount })` gives when there is no `req.body` yet. */
function isHollow(part: unknown): boolean {
  if (typeof part !== 'object' || part === null) return part === undefined;
  return (Array.isArray(part) || part.constructor === Object) && Object.values(part).every(isHollow);
}

export function takeSnapshot<Request>(
  request: Request,
  view: RequestView,
  choosePart: ((request: Request) => unknown) | undefined,
  needsBody: boolean,
  maxBytes: number,
): Promise<Snapshot> {
  const reading = needsBody ? view.body(maxBytes) : undefined;
  const fromBody = (body: Body | undefined): Maybe<Snapshot> => {
    const target = targetOf(view);
    const content = body && contentOf(view, body, maxBytes);
    const formToken = content?.formToken;
    if (!choosePart)
      return { fingerprint: fingerprint(content?.value, [...target, ...(content?.notes ?? [])]), formToken };
    return chain(choosePart(request), (part) => {
      if (view.isUnparsed() && isHollow(part)) {
        throw setupError(
          '"fingerprint" gave nothing, and the body has not been parsed yet. Put the body parser before Onceward.',
        );
      }
      return { fingerprint: fingerprint(part, target), formToken };
    });
  };
  return isPending(reading) ? reading.then(fromBody) : endOfTurn().then(() => fromBody(reading));
}
