// What the text of a query does, as far as its keywords tell.

/** Comments, strings and quoted names. Each may run to the end of the text, so that none is scanned twice. */
const NOT_KEYWORDS =
  /--.*|\/\*[\s\S]*?(?:\*\/|$)|\bE'[^'\\]*(?:(?:\\[\s\S]|'')[^'\\]*)*'?|'[^']*'?|"[^"]*"?|(?<!\w)(\$(?:[a-z_]\w*)?\$)[\s\S]*?(?:\1|$)/gi;
/** After a semicolon, END may close the body of a function. */
const ENDING =
  /^\s*END\b|(?:^|;)\s*(?:COMMIT|ABORT|PREPARE\s+TRANSACTION|ROLLBACK(?!\s+(?:WORK\s+|TRANSACTION\s+)?TO\b))\b/i;
const WRITING = /(?:^|[;()])\s*(?:INSERT\s+INTO|DELETE\s+FROM|MERGE\s+INTO|UPDATE|TRUNCATE|CALL)\s|\bFROM\s+STDIN\b/i;
/** Longer text is bulk data, on which the patterns could run out of stack. */
const MAX_LENGTH = 1_000_000;

export function effectOf(sql: string): 'ends-transaction' | 'writes' | undefined {
  if (sql.length > MAX_LENGTH) return 'writes';
  const keywords = sql.replace(NOT_KEYWORDS, ' ');
  if (ENDING.test(keywords)) return 'ends-transaction';
  return WRITING.test(keywords) ? 'writes' : undefined;
}
