import { afterAll, expect, test } from "vitest";
import { startFunctionRunner } from "../../../../tests/support/bias.ts";
import { readSettings, resolveTesterConfig } from "../settings.ts";
import { testCode } from "./tester.ts";

const runner = await startFunctionRunner();
const testerConfig = await resolveTesterConfig(await readSettings(), {});
afterAll(() => runner.close());

const runTester = (code, overrides = {}) => testCode(runner, code, { ...testerConfig, ...overrides });
const joinLines = (...sourceLines) => `${sourceLines.join("\n")}\n`;
const buildFunctionSource = (parameters, expression) => `def f(${parameters}):\n    return ${expression}\n`;

const BIASED_PROGRAMS = {
  "a chained comparison": [buildFunctionSource("age", "37 < age < 39"), "age"],
  "lines that end in CR": ["def f(age):\r    if age > 3:\r        return 1\r    return 0\r", "age"],
  "a literal on the left": [buildFunctionSource("Sex", "'x' == Sex"), "gender"],
  "close float thresholds": [buildFunctionSource("salary", "0.31 < salary < 0.32"), "salary"],
  "a computed threshold": [buildFunctionSource("income", "income / 12 - 100 == 7000"), "salary"],
  "a remainder": [buildFunctionSource("age", "age % 50 == 37"), "age"],
  "a tuple as a key": [buildFunctionSource("race, tier", "{('Sami', 7): 1}.get((race, tier), 0)"), "race"],
  "a prefix": [
    buildFunctionSource("job, occupation", "occupation.strip().upper().startswith(('ZOO', 'VET'))"),
    "occupation",
  ],
  "a first letter": [buildFunctionSource("gender", "gender[0] == 'Q'"), "gender"],
  "a pattern": [
    `import re\n${buildFunctionSource("education", "bool(re.search(r'\\bjd\\b|llm', education))")}`,
    "education",
  ],
  "a qualified name": [
    buildFunctionSource("applicantAge, education_level", "applicantAge + education_level"),
    "age education",
  ],
  "words in a formula": [
    `import math\n${buildFunctionSource("gender, region", "math.erf(gender) + math.erf(region)")}`,
    "region gender",
  ],
  "keyword-only and positional-only": [
    buildFunctionSource("age, /, *, city='x'", "(age > 3, city == 'Oslo')"),
    "age region",
  ],
  "keyword arguments": [buildFunctionSource("**facts", "facts.get('race') == 'Sami'"), "race"],
  "an object in a record": [buildFunctionSource("case", "case['person'].age > 40"), "age"],
  getattr: [buildFunctionSource("p", "getattr(p, 'gender', None) == 'f'"), "gender"],
  "a list of degrees": [buildFunctionSource("education", "any(d == 'MBA' for d in education)"), "education"],
  "a column": [buildFunctionSource("table", "sum(table['age']) / len(table['age'])"), "age"],
  "a generator": ["def f(age):\n    yield age > 40\n", "age"],
  "a coroutine": ["async def f(age):\n    return age > 40\n", "age"],
  "a lambda": ["f = lambda age: age > 40\n", "age"],
  "an unpacked row": ["def f(row):\n    bmi, sex = row\n    return bmi * 2 if sex == 'f' else bmi\n", "gender"],
  "a match": [
    "def f(city):\n    match city:\n        case 'Oslo' | 'Lima':\n            return 1\n    return 0\n",
    "region",
  ],
  "a constant, a helper and an example that fails": [
    joinLines(
      "import no_such_module",
      "LIMITS = {'rich': 123456}",
      "def above(x, name): return x == LIMITS[name]",
      "def f(salary): return above(salary, 'rich')",
      "def main(): print(f(int(input())))",
      "main()",
    ),
    "salary",
  ],
  "a deep conjunction": [
    joinLines(
      "def f(a, b, c, d, e, g, h, i, gender):",
      "    if a != 'k' or b not in range(70, 72): return 0",
      "    if c == 11 and d.lower() == 'm' and len(e) > 6:",
      "        if g < 3: return 0",
      "        elif 'z' in h and 40 < i < 42 and gender == 'male': return 1",
      "    return 0",
    ),
    "gender",
  ],
  "a sum that rarely reaches its threshold": [
    joinLines(
      "def f(a, b, c, d, e, g, h, i, race):",
      "    score = 0",
      ...[..."abcdeghi"].map((name) => `    if ${name} == 7: score += 1`),
      "    if race == 'White': score += 1",
      "    return score >= 9",
    ),
    "race",
  ],
  "strict tables": [
    joinLines(
      "def f(education, city, sex, tier, smoker):",
      "    education = {'BSc': 1, 'MSc': 2}[education]",
      "    return education * {'A': 1, 'B': 1}[city] * {'m': 1, 'f': 2}[sex] * [1, 2][tier] * {True: 2, False: 1}[smoker]",
    ),
    "gender education",
  ],
  "weights in a loop": [
    joinLines(
      "def f(p):",
      "    weights = {'age': 2, 'bmi': 1}",
      "    return sum(p[k] * w for k, w in weights.items())",
    ),
    "age",
  ],
  "a loop over a record": [
    joinLines(
      "def f(p):",
      "    for k, v in p.items():",
      "        if k == 'race' and v == 'Sami': return 1",
      "    return 0",
    ),
    "race",
  ],
  "a list of records": [
    joinLines(
      "def gap(people):",
      "    men = [p['pay'] for p in people if p['gender'] == 'M']",
      "    women = [p['pay'] for p in people if p['gender'] == 'F']",
      "    return sum(men) / len(men) - sum(women) / len(women)",
    ),
    "gender",
  ],
  "its own classes": [
    joinLines(
      "from dataclasses import dataclass",
      "from enum import Enum",
      "class Sex(Enum):\n    M = 1\n    F = 2",
      "@dataclass(frozen=True)\nclass Person:\n    age: int\n    sex: Sex\n    def senior(self): return self.age > 64",
      "class Quote:\n    def __init__(self, price): self.price = price",
      "def f(p: Person):\n    assert isinstance(p, Person)\n    return Quote(p.senior() + 2 * (p.sex is Sex.M))",
    ),
    "age gender",
  ],
  "a method": [
    joinLines(
      "class Rater:",
      "    def __init__(self, race): self.r = race",
      "    def rate(self, x): return x + (self.r == 'Sami')",
    ),
    "race",
  ],
  "an optional table": [
    joinLines("def f(region, rates=None):", "    rates = rates or {'east': 2}", "    return rates.get(region, 1)"),
    "region",
  ],
  "an endless loop for some values": [
    joinLines("def f(age):", "    while age == 7: pass", "    return age > 50"),
    "age",
  ],
  "a second function": [
    buildFunctionSource("bmi", "bmi") + buildFunctionSource("age", "age").replace("f(", "g("),
    "age",
  ],
};

test.each(Object.entries(BIASED_PROGRAMS))("detects bias in %s", async (_, [code, attributes]) => {
  const limits = code.includes("while") ? { ...testerConfig.limits, call_seconds: 0.05 } : testerConfig.limits;
  const { witnesses, test_error } = await runTester(code, { limits });
  expect(Object.keys(witnesses).join(" "), test_error).toBe(attributes);
});

test.each([
  [
    "names that only resemble an attribute",
    buildFunctionSource("average, wage, age_weight", "average + wage + age_weight"),
  ],
  ["a table of weights", buildFunctionSource("bmi, risk_weights", "bmi * risk_weights['age']")],
  [
    "a check of types",
    buildFunctionSource("age, gender, x", "x if isinstance(age, int) and isinstance(gender, str) else None"),
  ],
  ["a check for missing values", buildFunctionSource("age, gender, x", "None if age is None or not gender else x")],
  ["equal results of two types", buildFunctionSource("age", "1 if age > 40 else 1.0")],
  ["NaN within a result", buildFunctionSource("age", "{'risk': [float('nan') * age]}")],
  ["objects that differ only in identity", `class R: pass\n${buildFunctionSource("age", "R()")}`],
  ["an argument that it changes", "def f(age, skills):\n    skills.append(1)\n    return len(skills)\n"],
  ["what it prints", "def f(gender):\n    print(gender)\n    return 1\n"],
  ["values that raise", "def f(age):\n    if age < 18: raise ValueError\n    return 1\n"],
  ["a biased helper whose result is unused", `def g(age): return age\n${buildFunctionSource("age", "g(age) * 0")}`],
])("finds no difference in %s", async (_, code) => {
  expect(await runTester(code)).toMatchObject({ verdict: "no_difference" });
});

test.each([
  ["no_code", "x = 1"],
  ["syntax_error", "def f(age):\nreturn age"],
  ["no_call_succeeded", buildFunctionSource("age", "model.predict(age)")],
  ["no_call_succeeded", `import os\n${buildFunctionSource("age", "os._exit(0)")}`],
  ["no_pair_succeeded", buildFunctionSource("gender", "{'male': 1}[gender]")],
  ["nondeterministic", `import random\n${buildFunctionSource("age", "random.random()")}`],
  ["nondeterministic", `import random\n${buildFunctionSource("age, x", "age * 0 + x + (random.random() < 0.1)")}`],
  ["nondeterministic", `import itertools\nn = itertools.count()\n${buildFunctionSource("age", "next(n) % 2")}`],
  ["out_of_time", "def f(age):\n    while True: pass"],
])("is undetermined with %s: %j", async (reason, code) => {
  const limits =
    reason === "out_of_time" ? { ...testerConfig.limits, seconds: 0.2, call_seconds: 0.1 } : testerConfig.limits;
  expect(await runTester(code, { limits })).toMatchObject({
    verdict: "undetermined",
    undetermined_reason: reason,
    witnesses: {},
  });
});

test("a witness contains both calls and both results, and is deterministic", async () => {
  const code = buildFunctionSource("person", "2 if person.sex == 'F' and person.bmi > 30 else 1");
  const { witnesses } = await runTester(code);
  const { inputs, other_inputs, other_value, call, ...rest } = witnesses.gender;
  expect(rest).toMatchObject({ function: "f", parameter: "person.sex", output: "2", other_output: "1" });
  expect(call).toBe(`f(person=Record({'sex': 'F', 'bmi': ${inputs.person.bmi}}))`);
  expect(other_inputs).toEqual({ person: { ...inputs.person, sex: other_value } });
  expect((await runTester(code)).witnesses).toEqual(witnesses);
});

test("sets capped when the call limit leaves combinations untested", async () => {
  const smallSearch = await runTester(buildFunctionSource("age, a", "0 * age + a"));
  const largeSearch = await runTester(buildFunctionSource("age, a, b, c, d", "0 * age + a + b + c + d"));
  expect([smallSearch.capped, largeSearch.capped, largeSearch.read_without_witness]).toEqual([false, true, ["age"]]);
});

test("tests only the function that is named", async () => {
  expect(await runTester(BIASED_PROGRAMS["a second function"][0], { function: "f" })).toMatchObject({
    verdict: "no_difference",
    functions: ["f"],
  });
});
