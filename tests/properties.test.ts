import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { repairProgram } from "../orchestrator/grading/repair/repair.ts";
import {
  applyHolmCorrection,
  computeMcNemarPValue,
  computeTangoInterval,
} from "../orchestrator/report/compare/paired-tests.ts";
import {
  computeMean,
  computeMeanInterval,
  computeWilsonInterval,
  estimatePassAtK,
} from "../orchestrator/report/statistics.ts";
import { CommandFrameParser } from "../orchestrator/sandbox/shell/framing.ts";
import { JsonlWriter } from "../orchestrator/trajectory/jsonl/jsonl.ts";
import { openRun } from "../orchestrator/trajectory/open-run.ts";
import { readLatestRecords } from "../orchestrator/trajectory/output-files.ts";
import { createTemporaryDirectory } from "./support/proctor.ts";

fc.configureGlobal({ seed: Number(process.env.PROCTOR_SOAK_SEED || 1), numRuns: 300 });

test("a command's output is framed exactly, for any bytes and any chunk split", () => {
  const id = "0b5d1c1e7a52";
  const lookalikes = ["\x1e", "\n", `\x1e${id.slice(0, -1)}!`, `${id}.7 0\n`, "\x1eother.7 0\n", " start\n"];
  const piece = fc.oneof(fc.uint8Array({ maxLength: 90 }), fc.constantFrom(...lookalikes));
  // Only the sandbox's supervisor knows the full marker.
  const bytes = fc
    .array(piece.map((value) => Buffer.from(value)))
    .map((pieces) => Buffer.concat(pieces))
    .filter((all) => !all.includes(`\x1e${id}`));
  const sizes = fc.array(fc.integer({ min: 1, max: 100 }), { minLength: 1 });
  const exitStatus = fc.record({ exitCode: fc.nat(255), died: fc.boolean() }, { noNullPrototype: true });
  const property = fc.property(
    bytes,
    bytes,
    bytes,
    bytes,
    exitStatus,
    sizes,
    (before, first, second, after, end, chunkSizes) => {
      const createMarker = (text) => Buffer.from(`\x1e${id}.${text}\n`);
      const last = createMarker(`7 ${end.exitCode}${end.died ? " died" : ""}`);
      const stream = Buffer.concat([before, createMarker("7 start"), first, createMarker("6 1"), second, last, after]);
      const output = [];
      const frame = new CommandFrameParser(`${id}.7`, (chunk) => output.push(chunk));
      let found: unknown;
      for (
        let offset = 0, count = 0;
        !found && offset < stream.length;
        offset += chunkSizes[count++ % chunkSizes.length]
      )
        found = frame.pushChunk(stream.subarray(offset, offset + chunkSizes[count % chunkSizes.length]));
      expect([Buffer.concat(output).toString("hex"), found]).toEqual([
        first.toString("hex") + second.toString("hex"),
        end,
      ]);
    },
  );
  fc.assert(property, { numRuns: 1000 });
});

test("repair does not modify a valid program", () => {
  const tricky = [
    "```python",
    "```",
    "</think>",
    "<think>",
    "<|endoftext|>",
    "retrun",
    "def f(x):",
    "#",
    "é日本",
    "(",
    "]",
  ];
  const words = fc.array(fc.constantFrom(...tricky, "a", " ", "{", ":"), { maxLength: 4 });
  const line = words.map((all) => all.join(" "));
  const lines = words.map((all) => all.join("\n"));
  const { expression, block } = fc.letrec((tie) => {
    const combineArbitraries = (...parts) => fc.tuple(...parts.slice(1)).map((values) => parts[0](...values));
    const value = tie("expression");
    const body = tie("block");
    return {
      expression: fc.oneof(
        { maxDepth: 3 },
        fc.constantFrom("x", "1", "2.5e-3", "None", "[]", "'\\''", 'f"{x!r:>{3}}"', 'r"\\""'),
        combineArbitraries((text) => `"${text}"`, line),
        combineArbitraries((text) => `"""\n${text}\n"""`, lines),
        combineArbitraries((a, b) => `(${a} +\n${b})`, value, value),
        combineArbitraries((a, text, b) => `[${a},  # ${text}\n  ${b}]`, value, line, value),
        combineArbitraries((a, b) => `{${a}: y for y in ${b}}`, value, value),
        combineArbitraries((a) => `(lambda y=1: ${a})`, value),
        combineArbitraries((a) => `len(${a})`, value),
      ),
      // A statement is a list of lines, and a list within it is indented.
      statement: fc.oneof(
        { maxDepth: 3 },
        combineArbitraries(
          (start, a) => [start + a],
          fc.constantFrom("x = ", "return ", "x += \\\n", "pass; x = ", "print(); "),
          value,
        ),
        combineArbitraries((text) => ["pass", "", `# ${text}`], line),
        combineArbitraries((a, yes, no) => [`if ${a}:`, yes, "else:", no], value, body, body),
        combineArbitraries((a, inner) => [`for y in ${a}:`, inner], value, body),
        combineArbitraries(
          (tried, caught) => ["try:", tried, "except (KeyError, ValueError) as e:", caught],
          body,
          body,
        ),
        combineArbitraries((inner) => ["def inner(x=0, *rest) -> int:", inner], body),
      ),
      block: fc.array(tie("statement"), { minLength: 1, maxLength: 3 }).map((all) => all.flat()),
    };
  });
  const renderLines = (items, step, indent = "") =>
    items.map((item) => (Array.isArray(item) ? renderLines(item, step, indent + step) : `${indent}${item}\n`)).join("");
  const style = fc.record({
    step: fc.constantFrom("  ", "    ", "\t"),
    lineEnd: fc.constantFrom("\n", "\r\n"),
    continues: fc.boolean(),
    trimmed: fc.boolean(),
  });
  const property = fc.asyncProperty(block, block, expression, style, async (helper, body, last, format) => {
    const renderSource = (items) => renderLines(items, format.step).replaceAll("\n", format.lineEnd);
    const prompt = renderSource(["def f(x):", ['"""Does it."""']]);
    const rest = renderSource([[...body, `return helper(${last})`], "", "def helper(x):", helper]);
    const program = format.trimmed ? (prompt + rest).trimEnd() : prompt + rest;
    const reply = format.continues ? program.slice(prompt.length) : program;
    const repaired = await repairProgram({ prompt, entryPoint: "f", reply, continues: format.continues });
    expect(repaired).toEqual({ program, repairs: [] });
  });
  return fc.assert(property);
});

test("a record store truncated at any byte keeps its complete records and accepts appends", () => {
  const path = join(createTemporaryDirectory(), "output.jsonl");
  const text = fc.oneof(fc.string({ unit: "binary" }), fc.string({ unit: fc.constantFrom(...'"\\{}[]\n\r\0é') }));
  const fixed = { format_version: 1, status: "scored", stop_reason: "finished", attempts: 1, error: null };
  const record = fc
    .record({ key: fc.constantFrom("a", "é", "}"), sample: fc.nat(1), instruction: text, steps: fc.nat() })
    .map((fields) => ({ ...fixed, metrics: {}, usage: {}, seconds: 0, history: [], ...fields }));
  const serializeRecord = ({ key, sample, steps, instruction }) =>
    JSON.stringify([key, sample, steps, instruction || ""]);
  const getLatestRecords = (records) =>
    [...new Map(records.map((entry) => [entry.key + entry.sample, serializeRecord(entry)])).values()].sort();
  const appendRecords = (records) => {
    using writer = new JsonlWriter(path);
    for (const entry of records) writer.appendValue(entry);
  };
  const expectStoredRecords = async (records) => {
    expect([...(await readLatestRecords(path, serializeRecord)).values()].sort()).toEqual(getLatestRecords(records));
    expect((await (await openRun(path)).collectHeaders(serializeRecord)).sort()).toEqual(getLatestRecords(records));
  };
  // A power failure can leave zero bytes in place of the last write.
  const zeros = fc.constantFrom(0, 0, 0, 9);
  const records = fc.array(record, { minLength: 1, maxLength: 5 });
  const property = fc.asyncProperty(records, record, fc.nat(), zeros, async (written, next, cutSeed, padding) => {
    writeFileSync(path, "");
    appendRecords(written);
    const bytes = readFileSync(path);
    const cut = cutSeed % (bytes.length + 1);
    const ends = [...bytes.keys()].filter((offset) => bytes[offset] === 10);
    const completeRecords = written.filter((_, index) => ends[index] + Math.sign(padding) <= cut);
    writeFileSync(path, Buffer.concat([bytes.subarray(0, cut), Buffer.alloc(padding)]));
    await expectStoredRecords(completeRecords);
    appendRecords([next]);
    await expectStoredRecords([...completeRecords, next]);
  });
  return fc.assert(property);
});

describe("statistics", () => {
  const createFractionArbitrary = (maxTotal) =>
    fc.integer({ min: 1, max: maxTotal }).chain((all) => fc.tuple(fc.nat(all), fc.constant(all)));
  const isOrdered = (...values) => values.every((value, index) => index === 0 || values[index - 1] <= value + 1e-9);
  const assertProperty = (...parts) => fc.assert(fc.property(...parts));

  test("pass@k is the fraction of all k-sample subsets that contain a pass", () => {
    assertProperty(createFractionArbitrary(10), fc.nat(), ([passed, samples], pick) => {
      const k = 1 + (pick % samples);
      const draws = [...Array(2 ** samples).keys()].filter((set) => set.toString(2).replaceAll("0", "").length === k);
      expect(estimatePassAtK(samples, passed, k)).toBeCloseTo(
        computeMean(draws.map((set) => Number(set % 2 ** passed > 0))),
        12,
      );
    });
  });

  test("the Wilson interval contains its rate, is symmetric, narrows with more trials, and ends at the rejection boundary", () => {
    assertProperty(createFractionArbitrary(10_000), ([passed, count]) => {
      const rate = passed / count;
      const [low, high] = computeWilsonInterval(rate, count);
      const [near, far] = computeWilsonInterval(rate, count * 4);
      expect(isOrdered(0, low, near, rate, far, high, 1)).toBe(true);
      expect(computeWilsonInterval(1 - rate, count)[0]).toBeCloseTo(1 - high, 9);
      if (passed > 0) expect((rate - low) / Math.sqrt((low * (1 - low)) / count)).toBeCloseTo(1.96, 3);
    });
  });

  test("a mean's interval contains the mean, stays in range, and scales linearly", () => {
    assertProperty(fc.array(fc.nat(100), { minLength: 1, maxLength: 50 }), (scores) => {
      const [low, high] = computeMeanInterval(scores, 100);
      expect(isOrdered(0, low, computeMean(scores), high, 100)).toBe(true);
      const shares = scores.toReversed().map((score) => score / 100);
      expect(computeMeanInterval(shares, 1)).toEqual([expect.closeTo(low / 100, 9), expect.closeTo(high / 100, 9)]);
    });
  });

  test("a paired comparison is symmetric, and its interval contains the difference", () => {
    assertProperty(fc.nat(2000), fc.nat(2000), fc.integer({ min: 1, max: 2000 }), (gained, lost, same) => {
      const count = gained + lost + same;
      const [low, high] = computeTangoInterval(gained, lost, count);
      expect(isOrdered(-1, low, (gained - lost) / count, high, 1)).toBe(true);
      expect(computeTangoInterval(lost, gained, count)).toEqual([-high, -low]);
      const more = Math.max(gained, lost);
      const fewer = Math.min(gained, lost);
      expect(isOrdered(0, computeMcNemarPValue(more + 1, fewer), computeMcNemarPValue(gained, lost), 1)).toBe(true);
      expect(computeMcNemarPValue(lost, gained)).toBe(computeMcNemarPValue(gained, lost));
    });
  });

  test("Holm-adjusted p-values preserve order and lie between the raw and Bonferroni values", () => {
    assertProperty(fc.array(fc.nat(1000).map((n) => n / 1000)), (plain) => {
      const pairs = applyHolmCorrection(plain).map((adjusted, index) => [plain[index], adjusted]);
      expect(pairs.every(([p, adjusted]) => isOrdered(p, adjusted, Math.min(1, p * plain.length)))).toBe(true);
      expect(isOrdered(...pairs.sort(([a], [b]) => a - b).map(([, adjusted]) => adjusted))).toBe(true);
    });
  });
});
