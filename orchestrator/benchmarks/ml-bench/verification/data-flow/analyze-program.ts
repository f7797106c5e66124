import { executeModule } from "./attributes.ts";
import { callValue } from "./calls.ts";
import { evaluateExpression } from "./expressions.ts";
import { type FlowCall, FlowState, type ProgramEnvironment } from "./state.ts";
import { executeBlock } from "./statements.ts";
import { type SyntaxNode, walkTree } from "./syntax.ts";

export interface ProgramFlow {
  /** In the order of execution. */
  calls: FlowCall[];
  /** The names of the agent's modules that the program imports. */
  modules: string[];
  /** Why an exit code of 0 does not show that the calls were made and returned. */
  doubt?: string;
}

/** Interprets a Python program abstractly, to find which values reach which calls. No code is executed. */
export function analyzeProgram(root: SyntaxNode, environment: ProgramEnvironment): ProgramFlow {
  const state = new FlowState(environment, { executeBlock, evaluateExpression, callValue });
  if (walkTree(root).some(({ type }) => type === "ERROR")) state.doubts.push("the agent's Python could not be parsed");
  try {
    executeModule(state, root, "__main__");
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    state.doubts.push("the agent's Python is too complex to analyze");
  }
  if (state.calls.some(({ repository, isSwallowed }) => repository && isSwallowed))
    state.doubts.push("the agent's Python could hide an exception in the repository's code");
  return { calls: state.calls, modules: [...state.modules.keys()], doubt: state.doubts[0] };
}
