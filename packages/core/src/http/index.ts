// What an adapter needs: the HTTP rules, free of any framework.
export { setupError } from '../errors.js';
export type { Answer } from '../format/answers.js';
export { chain, isPending, type Maybe, rescue, settle } from '../maybe.js';
export { hideToken, tooLarge } from './content.js';
export type { Exchange } from './exchange.js';
export { inNameOrder } from './forms.js';
export { type Admission, Guard } from './guard.js';
export { applyHeaders, baselineOf, declaredLength, type HeaderSet, handlerHeaders, restoreHeaders } from './headers.js';
export { NodeRequestView } from './node-request.js';
export { Recorder, sendAnswer } from './node-response.js';
export type { HttpOptions, TokenRouteOptions } from './options.js';
export { relay } from './relay.js';
export type { Snapshot } from './snapshot.js';
export { tokenRoute } from './token-route.js';
export type { Body, RequestView } from './view.js';
