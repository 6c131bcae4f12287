// What a store package needs.
export { setupError, storeFailure, unreadable } from '../errors.js';
export { ignore, isPending, type Maybe } from '../maybe.js';
export { optionChecker, type Rule, rule } from '../rules.js';
export * from './contract.js';
export { Sweeper } from './sweeper.js';
