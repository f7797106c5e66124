import { formatPythonLiteral } from "../../../grading/values/format.ts";
import type { PythonValue } from "../../../grading/values/value.ts";
import type { ArgumentShape, CallPlan } from "./call-plan.ts";
import { getEnumMemberName } from "./input-usage.ts";

function formatShape(shape: ArgumentShape, formatSlot: (slot: number) => string): string {
  if (typeof shape === "number") return formatSlot(shape);
  if ("list" in shape) return `[${shape.list.map((item) => formatShape(item, formatSlot)).join(", ")}]`;
  const dictSource = `{${shape.fields.map(([key, field]) => `${formatPythonLiteral(key)}: ${formatShape(field, formatSlot)}`).join(", ")}}`;
  return shape.maker ? `${shape.maker}${dictSource})` : dictSource;
}

/** Formats the call as Python source. */
export function formatCall({ calls }: CallPlan, formatSlot: (slot: number) => string): string {
  const callSources = calls.map(({ name, args }) => {
    const splatIndex = args.findIndex(({ passed }) => passed === "*");
    const argumentSources = args.map(({ name: parameterName, passed, shape }, index) => {
      const prefix =
        passed === "position" || index < splatIndex ? "" : passed === "name" ? `${parameterName}=` : passed;
      return prefix + formatShape(shape, formatSlot);
    });
    return `${name}(${argumentSources.join(", ")})`;
  });
  return callSources.join(".");
}

/** Returns the arguments as a dict keyed by parameter name. */
export function buildArgumentsValue({ calls }: CallPlan, row: PythonValue[]): PythonValue {
  const buildDict = (fields: [string, ArgumentShape][]): PythonValue => ({
    type: "dict",
    entries: fields.map(([key, shape]) => [key, buildValue(shape)]),
  });
  const buildValue = (shape: ArgumentShape): PythonValue =>
    typeof shape === "number"
      ? (getEnumMemberName(row[shape] as PythonValue) ?? (row[shape] as PythonValue))
      : "list" in shape
        ? shape.list.map(buildValue)
        : buildDict(shape.fields);
  return buildDict(calls.flatMap(({ args }) => args.map(({ name, shape }): [string, ArgumentShape] => [name, shape])));
}
