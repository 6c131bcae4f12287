// Most objects in an API's traffic repeat a few lists of member names. Remembering each list, sorted and encoded,
// makes fingerprints faster and never changes one.

export interface Shape {
  readonly keys: readonly string[];
  readonly sorted: readonly string[];
  /** The canonical bytes of the sorted names. */
  names: Uint8Array | undefined;
  /** Another shape with the same first name. */
  next: Shape | undefined;
}

const MAX_SHAPES = 2048;
const MAX_PER_FIRST_NAME = 16;
const MAX_NAME_BYTES = 1024;

const byFirstName = new Map<string | undefined, Shape>();
let remembered = 0;

export function shapeOf(keys: string[]): Shape {
  for (let shape = byFirstName.get(keys[0]); shape; shape = shape.next) {
    if (sameNames(shape.keys, keys)) return shape;
  }
  return { keys, sorted: keys.toSorted(), names: undefined, next: undefined };
}

function sameNames(known: readonly string[], keys: readonly string[]): boolean {
  if (known.length !== keys.length) return false;
  for (let index = 1; index < keys.length; index++) if (known[index] !== keys[index]) return false;
  return true;
}

export function rememberNames(shape: Shape, bytes: Uint8Array, start: number, end: number): void {
  if (end - start > MAX_NAME_BYTES) return;
  if (++remembered > MAX_SHAPES) {
    byFirstName.clear();
    remembered = 1;
  }
  shape.names = new Uint8Array(bytes.subarray(start, end));
  shape.next = byFirstName.get(shape.keys[0]);
  byFirstName.set(shape.keys[0], shape);
  let last: Shape | undefined = shape;
  for (let count = 1; last && count < MAX_PER_FIRST_NAME; count++) last = last.next;
  if (last) last.next = undefined;
}
