import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { BACKENDS, createTemporaryDirectory, openBackend } from "../../../tests/support/proctor.ts";
import { startSandbox } from "../../../tests/support/sandboxes.ts";
import { TarIndex } from "../files/tar-index.ts";
import { trackWorkspace } from "./workspace-tracker.ts";

const DIRECTORY = "/tmp/repository";
const LONG_PATH = `${"d".repeat(90)}/${"f".repeat(120)}.py`;
const SETUP = String.raw`
  mkdir -p src/build one two ${"d".repeat(90)}; seq 20 >src/train.py; seq 3000 >rewritten; seq 200000 >large.txt
  printf 'a\r\nb\r\n' >crlf; printf 'no newline' >unterminated; printf 'caf\351\n' >latin1; printf '\0\1' >binary
  for name in deleted emptied touched tool.sh to-link to-directory "with space" ${LONG_PATH}; do echo old >"$name"; done
  echo 1 >one/file; echo 2 >two/file; : >empty; ln -s crlf link; echo old >tracked.log
  printf '*.log\nbuild/\ntemp*\n' >.gitignore; echo '!kept.log' >src/.gitignore`;
const EDITS = String.raw`
  sed -i s/^7$/seven/ src/train.py; seq 5000 9000 >rewritten; sed -i s/^100000$/edited/ large.txt
  printf 'a\r\nc\r\n' >crlf; printf ', still' >>unterminated; printf 'th\351\n' >>latin1; printf '\2' >>binary
  rm deleted empty to-link to-directory; : >emptied; touch touched new-empty; chmod +x tool.sh; ln -sf latin1 link
  ln -s crlf to-link; mkdir to-directory; echo new >to-directory/file; mv one three; mv two one; mv three two
  for name in "with space" ${LONG_PATH} $'é "\\\t\n$x' -dash tracked.log; do echo new >"./$name"; done
  ln ./-dash hard-link; seq 100 | gzip -n >new.gz`;
const DESCRIBE_TREE = String.raw`export LC_ALL=C; find . -type l -printf '%p %l\n' -o -type f -perm -100 -print | sort
  find . -type f -print0 | sort -z | xargs -0 cksum`;

function runOnHost(cwd, script, input = "") {
  return execFileSync("bash", ["-ec", script], { cwd, input, encoding: "utf8", stdio: "pipe" });
}

function listPatchedPaths(patch) {
  return [...patch.matchAll(/^diff --git a\/(\S+)/gm)].map(([, path]) => path);
}

describe.each(BACKENDS)("a workspace patch on %s", async (name) => {
  const opened = await openBackend(name);

  async function openRepository() {
    const sandbox = await startSandbox(opened);
    await sandbox.run(`mkdir ${DIRECTORY}; cd ${DIRECTORY}; ${SETUP}`);
    return sandbox;
  }

  async function createPatch(edits, options = {}) {
    const sandbox = await openRepository();
    const tracker = await trackWorkspace(sandbox, { directory: DIRECTORY, baseline: openRepository, ...options });
    await sandbox.run(edits);
    return { sandbox, ...(await tracker.createPatch()) };
  }

  test.each(["sandbox", "gnu", "pax"])("reproduces the final tree under git apply (baseline: %s)", async (source) => {
    const checkout = createTemporaryDirectory();
    const archive = join(createTemporaryDirectory(), "repository.tar");
    runOnHost(checkout, `${SETUP}; tar --format=${source === "pax" ? "pax" : "gnu"} -cf ${archive} .`);
    const baseline = source === "sandbox" ? openRepository : new TarIndex(archive);
    const { sandbox, patch, patch_omitted } = await createPatch(EDITS, { baseline, includeNewBinaryFiles: true });
    expect(patch_omitted).toBeUndefined();
    expect(patch).not.toContain("touched");
    runOnHost(checkout, "git apply", JSON.parse(JSON.stringify(patch)));
    expect(runOnHost(checkout, DESCRIBE_TREE)).toBe((await sandbox.run(DESCRIBE_TREE)).output);
  });

  test("lists large, binary and generated files and leaves them out", async () => {
    const baseline = vi.fn();
    const { patch, patch_omitted } = await createPatch(
      String.raw`mkdir -p __pycache__ env/bin .git; truncate -s 5G weights.pt; printf '\0' >plot.png
       for name in __pycache__/a.pyc env/pyvenv.cfg env/bin/tool.py .git/HEAD run.log src/build/x src/kept.log temp.py
       do echo new >$name; done`,
      { baseline, keepPattern: /\.py$/ },
    );
    expect(listPatchedPaths(patch)).toEqual(["src/kept.log", "temp.py"]);
    expect(patch_omitted.map(({ path, reason }) => `${reason} ${path}`)).toEqual([
      "large weights.pt",
      "binary plot.png",
      "generated __pycache__/a.pyc",
      "generated env/bin/tool.py",
      "generated env/pyvenv.cfg",
      "generated run.log",
      "generated src/build/x",
    ]);
    expect(baseline).not.toHaveBeenCalled();
  });

  test("keeps edits and scripts when a dataset exceeds the size limit", async () => {
    const edits = "mkdir data; for n in {1..500}; do echo $n >data/$n; done; seq 99 >run.sh; echo 21 >>src/train.py";
    const { patch, patch_omitted, patch_omitted_count } = await createPatch(edits, { maxPatchBytes: 2000 });
    expect(patch.length).toBeLessThanOrEqual(2000);
    expect(listPatchedPaths(patch)).toEqual(expect.arrayContaining(["run.sh", "src/train.py"]));
    expect(patch_omitted).toHaveLength(200);
    expect(patch_omitted_count).toBe(502 - listPatchedPaths(patch).length);
  });

  test("is empty when nothing changed", async () => {
    expect((await createPatch("cat src/train.py")).patch).toBe("");
  });

  test("deletes the files when the agent removed the directory", async () => {
    expect((await createPatch(`cd /; rm -r ${DIRECTORY}`)).patch).toContain("--- a/src/train.py\n+++ /dev/null");
  });
});
