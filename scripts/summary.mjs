// Prints the last line of `.ci/run`. The arguments are vitest's JSON report, then the names of the steps that failed.
import { existsSync, readFileSync } from 'node:fs';

/** @typedef {{ status: string, assertionResults: { status: string }[] }} FileResult */

const [report = '', ...failedSteps] = process.argv.slice(2);
/** @type {FileResult[]} */
const files = existsSync(report) ? JSON.parse(readFileSync(report, 'utf8')).testResults : [];

let passed = 0;
let failedTests = 0;
for (const { status, assertionResults } of files) {
  const good = assertionResults.filter((test) => test.status === 'passed').length;
  passed += good;
  // A skipped test counts as failed, and so does a file that broke outside its tests.
  failedTests += Math.max(assertionResults.length - good, status === 'failed' ? 1 : 0);
}
// The test step can fail with no test to blame: in the build, or by an unhandled rejection.
const failed = failedTests + failedSteps.filter((step) => step !== 'test' || failedTests === 0).length;

if (failedSteps.length > 0) console.log(`Failed steps: ${failedSteps.join(', ')}`);
console.log(`${passed} passed, ${failed} failed`);
process.exitCode = failed > 0 || passed === 0 ? 1 : 0;
