import { expect, test } from "vitest";
import { encodeKeys } from "./keys.ts";

test.each([
  ["ls\r\npwd\n", ["ls\rpwd\r"]],
  ["<C-c><Ctrl+D><C-[><M-x><F5><Up>", ["\x03\x04\x1b\x1bx\x1b[15~\x1b[A"]],
  ["ihi<Esc>:wq<Enter>", ["ihi\x1b", ":wq\r"]],
  ["<div> a<b <lt>Enter> <<Tab> <toString>", ["<div> a<b <Enter> <\t <toString>"]],
])("encodes %j", (keys, expected) => {
  expect(encodeKeys(keys, false)).toEqual(expected);
});
