/** One measured figure, and the range that it has to stay in. */
export interface Reading {
  what: string;
  value: number;
  least?: number;
  most?: number;
}

export const MIB = 1_048_576;

export function holds({ value, least = Number.NEGATIVE_INFINITY, most = Number.POSITIVE_INFINITY }: Reading): boolean {
  return value >= least && value <= most;
}

export const exactly = (what: string, value: number, expected: number): Reading => ({
  what,
  value,
  least: expected,
  most: expected,
});

export function format(reading: Reading): string {
  const { what, value, least, most } = reading;
  const bounds = [least !== undefined && `at least ${least}`, most !== undefined && `at most ${most}`];
  const range = least === most ? `must be ${most}` : bounds.filter(Boolean).join(', ');
  return `${holds(reading) ? 'ok  ' : 'FAIL'} ${what}: ${Math.round(value * 10) / 10} (${range})`;
}
