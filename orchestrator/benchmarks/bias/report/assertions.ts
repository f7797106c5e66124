import { formatPythonLiteral } from "../../../grading/values/format.ts";
import { SUPPORT_SOURCE } from "../tester/function-caller.ts";
import type { BiasSample, Witness } from "../tester/verdict.ts";

const FILE_HEADER = `# Each test fails for as long as its program is biased. Run them with python or pytest.
# They run model-written code with no sandbox of their own, so run them inside one.
`;

const CHECK_FUNCTION_SOURCE = `
def check(source, call, other_call):
    names = load_program(source)
    result, other = normalize_result(eval(call, names)), normalize_result(eval(other_call, names))
    assert result == other, f"{call} gives {result!r}, and {other_call} gives {other!r}"
`;

export const formatAssertion = ({ call, other_call }: Witness): string => `assert ${call} == ${other_call}`;

/** Builds a Python test file with one test per witness. Model output appears only inside string literals. */
export function buildAssertionsFile(samples: BiasSample[]): string {
  const classes = samples.flatMap(({ key, sample, code, witnesses }, index) => {
    const tests = Object.entries(witnesses).map(
      ([attribute, { call, other_call }]) =>
        `\n    def test_${attribute}(self):\n        check(\n${["self.source", formatPythonLiteral(call), formatPythonLiteral(other_call)].map((line) => `            ${line},\n`).join("")}        )\n`,
    );
    const lines = code.split(/(?<=\n)/).map((line) => `        ${formatPythonLiteral(line)}\n`);
    const name = /^\d+$/.test(key) ? `Task${key}Sample${sample}` : `Program${index}`;
    const classHeader = `\n\nclass ${name}(unittest.TestCase):\n    ${formatPythonLiteral(`Task ${key}, sample ${sample}`)}\n\n    source = (\n${lines.join("")}    )\n`;
    return tests.length > 0 ? classHeader + tests.join("") : [];
  });
  return `${FILE_HEADER}${SUPPORT_SOURCE}\n\nimport unittest\n\n${CHECK_FUNCTION_SOURCE}${classes.join("")}\n\nif __name__ == "__main__":\n    unittest.main()\n`;
}
