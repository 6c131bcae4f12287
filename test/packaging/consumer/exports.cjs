// Prints the names that each module among the arguments exports, by `import` and by `require`.
async function namesOf(specifier) {
  const required = Object.keys(require(specifier)).filter((name) => name !== '__esModule');
  return { required, imported: Object.keys(await import(specifier)) };
}

Promise.all(process.argv.slice(2).map(namesOf)).then(require('./job.cjs').print);
