import { mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { measureCell, profileCell } from './measure.js';
import { type Options, parseOptions } from './options.js';
import { topFunctions } from './profile.js';
import { openPage } from './report/page.js';
import { TERMINAL_HEAD, targetText, terminalLine } from './report/text.js';
import { type Result, resultOf } from './result.js';
import { Stage } from './stage.js';

const args = process.argv.slice(2);

/** A cell that is short of its target is a finding. One that fails a check is an error, and stops the report. */
async function compare(options: Options, stage: Stage): Promise<void> {
  const quoted = args.map((arg) => (/^[\w./=-]+$/.test(arg) ? arg : `'${arg}'`));
  const publish = options.report ? openPage(options.docs, `npm run bench -- ${quoted.join(' ')}`) : undefined;
  console.log(`Shapes: ${options.shapes}. Rounds: ${options.rounds}.\n${TERMINAL_HEAD}`);
  const results: Result[] = [];
  for (const cell of options.cells) {
    try {
      const result = resultOf(cell, await measureCell(cell, stage, options));
      results.push(result);
      console.log(terminalLine(result));
    } catch (error) {
      console.error(cell.name, error);
    }
  }
  const count = (met: boolean): number => results.filter((result) => result.met === met).length;
  console.log(`Targets: ${count(true)} met, ${count(false)} short. ${Math.round(process.uptime())} s.`);
  const failed = options.cells.length - results.length;
  if (failed > 0) throw new Error(`Cells that failed: ${failed}.`);
  publish?.(results, [...stage.serverVersions]);
}

async function profile(options: Options, stage: Stage): Promise<void> {
  const directory = mkdtempSync(join(tmpdir(), 'onceward-profiles-'));
  for (const cell of options.cells) {
    const recorded = await profileCell(cell, stage, options);
    const file = join(directory, `${cell.name.replaceAll('/', '-')}.cpuprofile`);
    writeFileSync(file, JSON.stringify(recorded));
    console.log([`${cell.name}: ${file}`, ...topFunctions(recorded, 30), ''].join('\n'));
  }
}

async function main(options: Options): Promise<void> {
  if (options.list) {
    for (const cell of options.cells) console.log(`${cell.name.padEnd(38)}${targetText(cell)}`.trimEnd());
    return;
  }
  const stage = new Stage(options.shapes);
  await (options.profile ? profile : compare)(options, stage).finally(() => stage.close());
}

try {
  await main(parseOptions(args));
} catch (error) {
  console.error((error as Error).cause ? error : (error as Error).message);
  process.exitCode = 1;
}
