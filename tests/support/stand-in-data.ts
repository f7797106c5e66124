// Made-up dataset rows and registry data, for commands that stop before they need a repository, image or package.

export const ML_BENCH_ROW = {
  id: 1,
  github_id: 1,
  github: "https://github.com/dmlc/dgl",
  path: "./",
  instruction: "Train for 3 epochs.",
  arguments: { epochs: "3" },
  type: "Bash Script",
  output: "python train.py --epochs 3",
};

export const SWE_BENCH_ROW = {
  instance_id: "example__calc-1",
  repo: "example/calc",
  base_commit: "0".repeat(40),
  image: "example-calc",
  problem_statement: "halve does not halve.",
  FAIL_TO_PASS: ["test_halve"],
  PASS_TO_PASS: [],
  eval_script: "true",
  log_parser: "parse_log_django",
  eval_type: "pass_and_fail",
};

/** What an npm registry answers for one release. A dry run reads it, and does not download the tarball. */
export const NPM_RELEASE = { dist: { tarball: "https://registry.invalid/agent.tgz", integrity: "sha512-made-up" } };
