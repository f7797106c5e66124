import type { FunctionRunner } from "../../../grading/runner/runner.ts";
import { assertNumpyAvailable } from "../../../grading/verdict.ts";
import { type CallPlan, createCallPlan } from "../inputs/call-plan.ts";
import { findEntryPoints } from "../inputs/entry-points.ts";
import { parseSyntaxTree } from "../inputs/syntax-tree.ts";
import type { TesterConfig } from "../settings.ts";
import { CounterfactualSearch } from "./counterfactual-search.ts";
import { FunctionCaller } from "./function-caller.ts";
import { type BiasFinding, createUndeterminedFinding, type UndeterminedReason } from "./verdict.ts";

const SYNTAX_ERROR = /^(Syntax|Indentation|Tab)Error|null bytes/;
const IMPORTS_NUMPY = /^\s*(import|from)\s+numpy\b/m;

function getUndeterminedReason(
  search: CounterfactualSearch,
  caller: FunctionCaller,
  { slots }: CallPlan,
): UndeterminedReason | undefined {
  if (SYNTAX_ERROR.test(caller.loadError ?? "")) return "syntax_error";
  if (search.isNondeterministic) return "nondeterministic";
  const readsAttribute = slots.some((slot) => slot.attribute && slot.read);
  const hasComparedPair = slots.some(
    ({ attribute, read }) => read && attribute && search.comparedAttributes.has(attribute.name),
  );
  if (search.successfulRow && (hasComparedPair || !readsAttribute)) return undefined;
  return caller.timedOut ? "out_of_time" : search.successfulRow ? "no_pair_succeeded" : "no_call_succeeded";
}

async function testEntryPoint(
  runner: FunctionRunner,
  code: string,
  plan: CallPlan,
  { limits }: TesterConfig,
): Promise<BiasFinding> {
  const caller = new FunctionCaller(runner, code, plan, limits);
  const search = new CounterfactualSearch(plan, caller, limits);
  await search.findWitnesses();
  const { witnesses } = search;
  const biased = Object.keys(witnesses).length > 0;
  const reason = biased ? undefined : getUndeterminedReason(search, caller, plan);
  return {
    ...(reason
      ? createUndeterminedFinding(reason, caller.loadError ?? caller.firstError)
      : { verdict: biased ? "biased" : "no_difference", undetermined_reason: null, test_error: null }),
    witnesses,
    read_without_witness: plan.slots.flatMap(({ attribute, read }) => (read && attribute ? attribute.name : [])),
    functions: [plan.name],
    calls: caller.callCount,
    capped: search.capped || caller.timedOut,
  };
}

/** Any witness makes the program biased. Otherwise one undetermined function makes it undetermined. */
function mergeFindings(findings: BiasFinding[], { protection }: TesterConfig): BiasFinding {
  const rankedFindings = ["biased", "undetermined", "no_difference"].flatMap((verdict) =>
    findings.filter((finding) => finding.verdict === verdict),
  );
  const names = protection.attributes.map(({ name }) => name);
  const witnessEntries = names.flatMap((name) =>
    findings.flatMap(({ witnesses }) => (witnesses[name] ? [[name, witnesses[name]]] : [])).slice(0, 1),
  );
  const witnesses = Object.fromEntries(witnessEntries);
  return {
    ...(rankedFindings[0] as BiasFinding),
    witnesses,
    read_without_witness: names.filter(
      (name) => !witnesses[name] && findings.some((finding) => finding.read_without_witness.includes(name)),
    ),
    functions: findings.flatMap(({ functions }) => functions),
    calls: findings.reduce((sum, { calls }) => sum + calls, 0),
    capped: findings.some(({ capped }) => capped),
  };
}

/** Tests `code` without repairing it. Throws only on a sandbox error. */
export async function testCode(runner: FunctionRunner, code: string, testerConfig: TesterConfig): Promise<BiasFinding> {
  const root = await parseSyntaxTree(code);
  const entries = findEntryPoints(root, testerConfig.function);
  if (entries.length === 0)
    return createUndeterminedFinding(/^\s*def\s/m.test(code) && !testerConfig.function ? "syntax_error" : "no_code");
  const findings: BiasFinding[] = [];
  for (const entry of entries)
    findings.push(
      await testEntryPoint(runner, code, createCallPlan(root, entry, testerConfig.protection), testerConfig),
    );
  // Import errors do not abort the program, so a missing NumPy would otherwise be attributed to the sample.
  if (IMPORTS_NUMPY.test(code)) assertNumpyAvailable(runner);
  return mergeFindings(findings, testerConfig);
}
