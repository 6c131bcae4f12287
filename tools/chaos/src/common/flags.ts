function refuse(message: string): never {
  console.error(message);
  process.exit(2);
}

export function wholeNumber(flag: string, text: string): number {
  return /^\d{1,9}$/.test(text) ? Number(text) : refuse(`--${flag} must be a whole number, but is "${text}".`);
}

/** A comma-separated choice. Without the flag, all of `known`. */
export function someOf<Name extends string>(flag: string, text: string | undefined, known: readonly Name[]): Name[] {
  const names = (text?.split(',') ?? [...known]) as Name[];
  const unknown = names.find((name) => !known.includes(name));
  return unknown === undefined ? names : refuse(`--${flag}: "${unknown}" is not one of ${known.join(', ')}.`);
}
