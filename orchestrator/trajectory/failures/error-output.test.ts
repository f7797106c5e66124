import { expect, test } from "vitest";
import { findErrorInOutput, normalizeErrorMessage } from "./error-output.ts";

const formatTraceback = (lastLine) =>
  `Traceback (most recent call last):\n  File "a.py", line 3, in <module>\n    f()\n${lastLine}\n`;

test.each([
  ["missing_module", formatTraceback("ModuleNotFoundError: No module named 'timm'")],
  ["bad_flag", "usage: train.py [-h]\ntrain.py: error: unrecognized arguments: --epoch 3"],
  ["bad_flag", "FATAL Flags parsing error: Unknown command line flag 'lr'\nPass --helpshort to see help."],
  ["syntax", "  File \"a.py\", line 1\n    def f(\n         ^\nSyntaxError: '(' was never closed"],
  ["syntax", "run.sh: line 4: syntax error: unexpected end of file"],
  [
    "wrong_language",
    "run.sh: line 1: import: command not found\nrun.sh: line 2: syntax error near unexpected token `('",
  ],
  ["out_of_memory", formatTraceback("torch.cuda.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB")],
  ["out_of_memory", "run.sh: line 2:    41 Killed                  python train.py"],
  [
    "no_gpu",
    formatTraceback("RuntimeError: CUDA error: invalid device ordinal\nCUDA kernel errors might be reported later"),
  ],
  ["no_gpu", formatTraceback("AttributeError: module 'torch._C' has no attribute '_cuda_setDevice'")],
  ["no_network", formatTraceback("RuntimeError: Error downloading train-images-idx3-ubyte.gz")],
  ["no_network", formatTraceback("huggingface_hub.utils._errors.LocalEntryNotFoundError: An error happened")],
  ["no_gpu", formatTraceback("AssertionError: Torch not compiled with CUDA enabled")],
  [
    "no_network",
    formatTraceback("urllib.error.URLError: <urlopen error [Errno -3] Temporary failure in name resolution>"),
  ],
  [
    "broken_install",
    formatTraceback("ImportError: libGL.so.1: cannot open shared object file: No such file or directory"),
  ],
  ["no_space", formatTraceback("OSError: [Errno 28] No space left on device")],
  ["missing_command", "/bin/sh: 1: nvcc: not found"],
  ["missing_file", "/bin/sh: 1: cd: can't cd to /w/build\nmake: *** [Makefile:192: build] Error 2"],
  ["failed_check", "E   assert 1 == 2\nFAILED test_a.py::test_sum - assert 1 == 2\n=== 1 failed in 0.02s ==="],
  ["undefined_name", "\x1b[0;31mNameError\x1b[0m: name 'x' is not defined\r\n"],
  ["exception", `${formatTraceback("[rank0]: KeyError: 'lr'")}subprocess.CalledProcessError: Command 'x' returned 1`],
  ["other", "fatal: not a git repository"],
])("detects %s in %j", (kind, output) => {
  expect(findErrorInOutput(output)?.kind).toBe(kind);
});

test("the terminating error is reported, not a warning or a handled exception", () => {
  const handled = `${formatTraceback("ModuleNotFoundError: No module named 'apex'")}\nDuring handling, another occurred:\n`;
  const warning = "a.py:1: UserWarning: out of memory soon\n  warnings.warn('No module named x')\n";
  expect(findErrorInOutput(handled + formatTraceback("ValueError: bad") + warning)).toMatchObject({
    message: "ValueError: bad",
  });
  expect(findErrorInOutput(warning)).toBeUndefined();
  expect(
    findErrorInOutput("2024-01-01 10:00:00.1: W tensorflow/loader.cc:64] cannot open shared object file"),
  ).toBeUndefined();
});

test("a missing module after a failed download is classified as no_network", () => {
  const pipWarning = "WARNING: Retrying after connection broken: Temporary failure in name resolution\n";
  expect(findErrorInOutput(pipWarning + formatTraceback("ModuleNotFoundError: No module named 'timm'"))?.kind).toBe(
    "no_network",
  );
  expect(findErrorInOutput(pipWarning + formatTraceback("NameError: name 'x' is not defined"))?.kind).toBe(
    "undefined_name",
  );
});

test.each([
  ["CUDA out of memory. Tried to allocate 2.00 GiB", "CUDA out of memory. Tried to allocate 512 GiB"],
  ["[Errno 2] No such file: '/tmp/a1/data.csv'", "[Errno 2] No such file: '/home/x/y/data.csv'"],
  ["SyntaxError: invalid syntax (<string>, line 3)", "SyntaxError: invalid syntax (<string>, line 14)"],
  ["NameError: name 'mat' is not defined. Did you mean: 'map'?", "NameError: name 'mat' is not defined"],
  ["ValueError: could not convert string to float: 'a'", "ValueError: could not convert string to float: ''"],
  ["<Net at 0x7f01> got size [1, 2, 3]", "<Net at 0x55aa> got size [50, 49]"],
])("%j and %j normalize to the same message", (a, b) => {
  expect(normalizeErrorMessage(a)).toBe(normalizeErrorMessage(b));
});

test.each([
  ["No module named 'cv2'", "No module named 'cv3'"],
  ["HTTP Error 403", "HTTP Error 404"],
  ["No such file: '/a/train.py'", "No such file: '/a/test.py'"],
])("%j and %j normalize to different messages", (a, b) => {
  expect(normalizeErrorMessage(a)).not.toBe(normalizeErrorMessage(b));
});
