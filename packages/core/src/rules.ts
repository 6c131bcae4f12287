import { inspect } from 'node:util';
import { setupError } from './errors.js';

/** What one option accepts. `expects` completes the sentence "it must be …". */
export interface Rule {
  readonly expects: string;
  readonly required?: boolean;
  accepts(value: unknown): boolean;
}

export type Rules<Options> = Readonly<Record<keyof Options, Rule>>;

/** The longest delay that a Node timer honours. */
const MAX_TIMER_MS = 2 ** 31 - 1;
const TEN_YEARS_MS = 3650 * 86_400_000;

function whole(unit: string, least: number, most: number): Rule {
  return {
    expects: `a whole number of ${unit} from ${least} to ${most}`,
    accepts: (value) => Number.isInteger(value) && (value as number) >= least && (value as number) <= most,
  };
}

export const rule = {
  boolean: { expects: 'true or false', accepts: (value: unknown) => typeof value === 'boolean' },
  text: { expects: 'a non-empty string', accepts: (value: unknown) => typeof value === 'string' && value !== '' },
  function: { expects: 'a function', accepts: (value: unknown) => typeof value === 'function' },
  anything: { expects: 'anything', accepts: () => true },
  lifetime: whole('milliseconds', 1, TEN_YEARS_MS),
  delay: (least: number): Rule => whole('milliseconds', least, MAX_TIMER_MS),
  bytes: (most: number = Number.MAX_SAFE_INTEGER): Rule => whole('bytes', 1, most),
  oneOf: (...choices: string[]): Rule => ({
    expects: choices.map((choice) => `'${choice}'`).join(' or '),
    accepts: (value) => choices.includes(value as string),
  }),
  either: (first: Rule, second: Rule): Rule => ({
    expects: `${first.expects}, or ${second.expects}`,
    accepts: (value) => first.accepts(value) || second.accepts(value),
  }),
  withMethod: (method: string, expects: string): Rule => ({
    expects,
    accepts: (value) => typeof (value as Record<string, unknown> | null)?.[method] === 'function',
  }),
  required: (base: Rule): Rule => ({ ...base, required: true }),
};

/** Objects and long strings are named by type only: they may hold passwords or keys. */
export function describeValue(value: unknown): string {
  if (typeof value === 'string' && value.length > 20) return `a string of ${value.length} characters`;
  return inspect(value, { depth: -1 });
}

/** Makes a function that throws on a missing, wrong or unknown option, naming it and the mend. */
export function optionChecker<Options>(owner: string, rules: Rules<Options>): (given: Options) => void {
  const known = new Map<string, Rule>(Object.entries(rules));
  const required = [...known.keys()].filter((name) => known.get(name)?.required);
  return (given) => {
    if (typeof given !== 'object' || given === null) {
      throw setupError(`${owner}: pass an object of options (${[...known.keys()].join(', ')}).`);
    }
    const options = given as Record<string, unknown>;
    for (const name in options) {
      const value = options[name];
      const found = known.get(name);
      if (!found) throw setupError(`${owner}: unknown option "${name}". Use one of: ${[...known.keys()].join(', ')}.`);
      if (value !== undefined && !found.accepts(value)) {
        throw setupError(`${owner}: "${name}" must be ${found.expects}, but is ${describeValue(value)}.`);
      }
    }
    for (const name of required) {
      if (options[name] !== undefined) continue;
      throw setupError(`${owner}: "${name}" is required. Set it to ${known.get(name)?.expects}.`);
    }
  };
}
