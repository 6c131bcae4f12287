import { existsSync } from 'node:fs';
import { join, posix } from 'node:path';
import { expect, test } from 'vitest';
import { checkout } from '../packaging/project.js';
import { manual, pages, proseOf } from './pages.js';

/** A package's README is also read on npm, so it names a page by its path from the root, with no link. */
function targetsOf(page: string) {
  const prose = proseOf(page);
  const linked = [...prose.matchAll(/\]\((?!\w+:)([^)#]*)(#[^)]*)?\)/g)].map(
    ([, path, anchor = '']) => (path ? posix.join(posix.dirname(page), path) : page) + anchor,
  );
  return [...linked, ...(prose.match(/(?<=`)docs\/[\w-]+\.md(?=`)/g) ?? [])];
}

/** As GitHub makes them. */
function anchorsOf(page: string) {
  const headings = proseOf(page).match(/(?<=^#+ ).*/gm) ?? [];
  return headings.map((heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
}

function exists(target: string) {
  const [path, anchor] = target.split('#');
  return existsSync(join(checkout, path)) && (anchor === undefined || anchorsOf(path).includes(anchor));
}

test.each(pages)('every relative link in %s leads somewhere', (page) => {
  expect(targetsOf(page).filter((target) => !exists(target))).toEqual([]);
});

test('the README links every page of the manual', () => {
  expect(targetsOf('README.md')).toEqual(expect.arrayContaining(manual));
});
