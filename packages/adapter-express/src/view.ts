import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { type Body, inNameOrder, type Maybe, NodeRequestView, setupError } from '@onceward/core/http';
import type { Request, Response } from 'express';

/** An upload as multer or express-fileupload leaves it. */
interface Upload {
  fieldname?: string;
  originalname?: string;
  name?: string;
  mimetype?: string;
  buffer?: Buffer;
  data?: Buffer;
  path?: string;
  tempFilePath?: string;
}

interface Parsed {
  body?: unknown;
  rawBody?: unknown;
  /** Set by Express 4's parsers once they have really parsed. */
  _body?: boolean;
  file?: Upload;
  files?: Upload[] | Record<string, Upload | Upload[]>;
}

export class ExpressView extends NodeRequestView {
  readonly #request: Parsed;

  constructor(request: Request, response: Response) {
    // Routers trim `url`.
    super(request, response, request.originalUrl);
    this.#request = request as Parsed;
  }

  protected parsedBody(): Maybe<Body | undefined> {
    const { body, file, files } = this.#request;
    if (file || files) {
      const uploads = inNameOrder(listUploads(file, files), ([field]) => field);
      return Promise.all(uploads.map(describeUpload)).then((described) => ({ parsed: body, files: described }));
    }
    if (!this.#isPlaceholder(body)) return { parsed: body };
    const { rawBody } = this.#request;
    return typeof rawBody === 'string' || Buffer.isBuffer(rawBody) ? { bytes: Buffer.from(rawBody) } : undefined;
  }

  /** Express 4's parsers leave `{}` for a body that isn't theirs. Express 5's leave nothing. */
  #isPlaceholder(body: unknown): boolean {
    if (body === undefined) return true;
    if (this.#request._body || !('param' in this.#request)) return false;
    return body?.constructor === Object && Object.keys(body).length === 0;
  }
}

function listUploads(file: Parsed['file'], files: Parsed['files']): [field: string, upload: Upload][] {
  const named = (upload: Upload, field = upload.fieldname ?? ''): [string, Upload] => [field, upload];
  const many = Array.isArray(files)
    ? files.map((upload) => named(upload))
    : Object.entries(files ?? {}).flatMap(([field, given]) => [given].flat().map((upload) => named(upload, field)));
  return file ? [named(file), ...many] : many;
}

/** By its content, not by where it was put, which differs with every try. */
async function describeUpload([field, upload]: [string, Upload]): Promise<unknown[]> {
  const path = upload.tempFilePath || upload.path;
  const content = upload.buffer ?? (path ? undefined : upload.data);
  const hash = createHash('sha256');
  try {
    for await (const chunk of content ? [content] : createReadStream(path as string)) hash.update(chunk);
  } catch {
    throw setupError(
      'An upload was stored where it cannot be compared with a retry. ' +
        'Put idempotent() before the upload middleware, or set "fingerprint".',
    );
  }
  return [field, upload.originalname ?? upload.name, upload.mimetype, hash.digest()];
}
