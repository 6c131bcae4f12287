/**
 * Express changes the prototype of each request and response. Before Node 24 that gives each a hidden class of its
 * own, so V8 copies the class for every property added, at microseconds each. A hash table has no such cost.
 */
const CLASSES_ARE_UNSHARED = Number.parseInt(process.versions.node, 10) < 24;

/** Call before adding properties. Deleting one that is not the newest turns an object into a hash table. */
export function makeRoom<Target extends object>(target: Target, existing: keyof Target): void {
  if (!CLASSES_ARE_UNSHARED || !Object.hasOwn(target, existing)) return;
  const value = target[existing];
  delete target[existing];
  target[existing] = value;
}
