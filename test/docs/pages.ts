import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { checkout } from '../packaging/project.js';

const FENCED = /^```(\w*)\n(.*?)^```$/gms;

const inside = (folder: string) => readdirSync(join(checkout, folder)).map((name) => `${folder}/${name}`);

/** Paths from the repository's root. */
export const manual = inside('docs').filter((path) => path.endsWith('.md'));
export const pages = ['README.md', ...manual, ...inside('packages').map((folder) => `${folder}/README.md`)];

export const textOf = (page: string) => readFileSync(join(checkout, page), 'utf8');

export const proseOf = (page: string) => textOf(page).replace(FENCED, '');

export function blocksOf(page: string, language: string) {
  const text = textOf(page);
  return [...text.matchAll(FENCED)]
    .filter((match) => match[1] === language)
    .map((match) => ({ code: match[2], line: text.slice(0, match.index).split('\n').length }));
}

/** The cells of each table row under a heading, for rows that start with a name in backticks. */
export function rowsOf(page: string, heading: string) {
  const section = proseOf(page).split(`\n## ${heading}\n`)[1].split('\n## ')[0];
  return [...section.matchAll(/^\| `([\w-]+)` +\| (.*?) +\|$/gm)].map(([, name, rest]) => [
    name,
    ...rest.split(/ +\| +/),
  ]);
}
