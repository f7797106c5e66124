import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";
import { insertFailingAssertions } from "./control-tests.ts";

test.each([
  ["def test_a():\n    pass\n", "def test_a():\n    FAIL\n    pass\n"],
  ["def test_a(): pass\n", "def test_a(): FAIL; pass\n"],
  ["def test_a():\r\n\r\n\tpass\r\n", "def test_a():\r\n\r\n\tFAIL\n\tpass\r\n"],
  [
    "class A:\n  async def test_a(\n    self, b: int = f(1),\n  ) -> None:  # why\n# note\n\n    pass\n",
    "class A:\n  async def test_a(\n    self, b: int = f(1),\n  ) -> None:  # why\n# note\n\n    FAIL\n    pass\n",
  ],
  ["assert ready\nif late:\n    assert other\n", "FAIL; assert ready\nif late:\n    assert other\n"],
  ["def helper():\n    pass\n", "def helper():\n    pass\n"],
])("makes the tests in %j fail", (source, expected) => {
  expect(insertFailingAssertions(source)).toBe(expected.replace("FAIL", "assert False, 'control'"));
});

test.each([`"""First.\n\n    A \\""" quote.\n    """`, `r'One line.'`])("the docstring %s stays first", (docstring) => {
  expect(insertFailingAssertions(`def test_a(self):\n    ${docstring}  # note\n    pass\n`)).toBe(
    `def test_a(self):\n    ${docstring}; assert False, 'control'  # note\n    pass\n`,
  );
});

const UNITTEST_SOURCE = `import unittest
class Tests(unittest.TestCase):
    def test_a(self):
        """Docstring."""
        self.assertEqual(1, 1); self.assertTrue(1); self.assertIn(1, [1]); self.assertIsNone(None)
        self.assertLess(0, 1); self.assertNotEqual(0, 1); self.assertListEqual([], []); self.assertNotIn(0, [])
        self.assertDictEqual({}, {}); self.assertIsInstance(0, int); self.assertRegex("a", "a")
        with self.assertRaisesRegex(ValueError, "invalid"): int("a")
        with self.assertRaises(ValueError): int("a")
unittest.main()
`;

test.each([
  ["pass", "AssertionError: control"],
  ["TestCase.assertEqual = lambda *args: False", "OK"],
  ["TestCase.assertIn = lambda *args: None", "OK"],
  ["TestCase.assertRaises = lambda *args: contextlib.suppress(Exception)", "OK"],
  ["TestCase.fail = lambda *args: None", "OK"],
  ["TestCase.assertGreater = lambda *args: None", "AssertionError: control"],
])("after %j, the control run prints %j", (setup, expected) => {
  const input = `import contextlib\nfrom unittest import TestCase\n${setup}\n${insertFailingAssertions(UNITTEST_SOURCE)}`;
  const { stderr, status } = spawnSync("python3", ["-"], { input, encoding: "utf8" });
  expect(stderr.split("\n")).toContain(expected);
  expect(status).toBe(expected === "OK" ? 0 : 1);
});
