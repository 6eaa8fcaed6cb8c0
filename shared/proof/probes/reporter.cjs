// Has Jest and Vitest write their JSON beside this file, as well as their usual output.
const [, program = "", ...words] = process.argv;
const runner = /\/(jest|vitest)(\.m?js)?$/.exec(program)?.[1];
const isNested = process.env.JEST_WORKER_ID || process.env.VITEST;
/** @param {RegExp} option */
const has = (option) => words.some((word) => option.test(word));

if (runner && !isNested && !has(/^--(json|outputFile|listTests)\b/)) {
  const file = `${__dirname}/${Date.now()}-${process.pid}.json`;
  const usual = has(/^--reporter\b/) ? [] : ["--reporter=default"];
  const options =
    runner === "jest"
      ? ["--json", `--outputFile=${file}`]
      : [...usual, "--reporter=json", `--outputFile.json=${file}`];
  const end = process.argv.indexOf("--");
  process.argv.splice(end < 0 ? process.argv.length : end, 0, ...options);
}
