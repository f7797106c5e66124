import type { SyntaxNode } from "./syntax.ts";
import {
  type CallArguments,
  collectProvenance,
  convertData,
  createValue,
  derivePossibleValue,
  type FlowValue,
  mergeValues,
  type Provenance,
  packArguments,
  type Scope,
} from "./values.ts";

/** The process that a program ran in. */
export interface ProgramEnvironment {
  argv: string[];
  variables: Record<string, string>;
  /** Whether the dotted `name` is a module of the repository, or a package that contains one. */
  isRepositoryModule(name: string): boolean;
  /** Whether the repository's code defines the attribute, and does not just import it from a library. */
  isRepositoryDefinition(name: string): boolean;
  isRepositoryScript(path: string): boolean;
  /** Whether the repository's module parses the command line at its top level, so that importing it runs it. */
  runsOnImport(name: string): boolean;
  /** Whether any of the repository's code that the process loaded reads the command line. */
  readsArguments: boolean;
  findAgentModule(name: string): SyntaxNode | undefined;
  /** The parsed content of a configuration file that the process opened. */
  findConfiguration(path: string): unknown;
}

/** A call that the agent's code makes, with what flows into it. */
export interface FlowCall extends Provenance, CallArguments {
  name: string;
  /** Whether the callee is the repository's code. */
  repository?: "certain" | "possible";
  /** It is made in every execution that exits with 0. */
  isCertain: boolean;
  /** An exception in it may not affect the exit code. */
  isSwallowed: boolean;
}

/** A dynamic extent of the program. `isDead`: its remaining statements do not run. */
export interface Region {
  kind: "program" | "function" | "loop" | "branch";
  isUncertain?: boolean;
  isDead?: boolean;
  /** It ends by raising an exception or exiting with an error. */
  hasFailed?: boolean;
  isSwallowed?: boolean;
  /** A function's return value. */
  result?: FlowValue;
  /** A loop's iterable, which controls the calls in its body. */
  control?: FlowValue;
}

/** The three mutually recursive parts of the interpreter. */
export interface Operations {
  executeBlock(state: FlowState, block: SyntaxNode | undefined, scope: Scope): void;
  evaluateExpression(state: FlowState, node: SyntaxNode | undefined, scope: Scope): FlowValue;
  callValue(state: FlowState, callee: FlowValue, args: CallArguments): FlowValue;
}

export class FlowState {
  readonly environment: ProgramEnvironment;
  readonly operations: Operations;
  readonly calls: FlowCall[] = [];
  readonly regions: Region[] = [{ kind: "program" }];
  readonly modules = new Map<string, FlowValue>();
  /** Why the calls may not be what the analysis finds. */
  readonly doubts: string[] = [];
  /** What the program has assigned to `os.environ`, by name. */
  readonly exportedVariables = new Map<string, FlowValue>();
  argv: FlowValue;
  /** The number of jumps so far, other than failures. */
  jumpCount = 0;
  stepCount = 0;

  constructor(environment: ProgramEnvironment, operations: Operations) {
    this.environment = environment;
    this.operations = operations;
    this.argv = convertData(environment.argv);
  }

  get isCertain(): boolean {
    return !this.regions.some(({ isUncertain }) => isUncertain);
  }

  get isDead(): boolean {
    return this.regions.some(({ isDead }) => isDead);
  }

  runInRegion(region: Region, execute: () => void): Region {
    this.regions.push(region);
    execute();
    this.regions.pop();
    return region;
  }

  /** Leaves the innermost region of `kind`: by `break` or `continue`, by `return`, or by exiting. */
  leaveRegion(kind: Region["kind"]): void {
    const index = this.regions.findLastIndex((region) => region.kind === kind);
    const target = this.regions[Math.max(index, 0)] as Region;
    const branch = this.regions.slice(index + 1).findLast(({ isUncertain }) => isUncertain);
    if (branch) target.isUncertain = true;
    (branch ?? target).isDead = true;
    this.jumpCount++;
  }

  /** A process that exited with 0 took no branch that fails, so the code after the branch stays certain. */
  raiseError(): void {
    const region = this.regions.findLast(({ isUncertain }) => isUncertain) ?? this.regions[0];
    Object.assign(region as Region, { isDead: true, hasFailed: true });
  }

  findVariable(name: string, scope: Scope | undefined): FlowValue | undefined {
    return scope && (scope.variables.get(name) ?? this.findVariable(name, scope.parent));
  }

  /** Returns what a variable holds after an assignment that may not have run. An unbound name would raise later. */
  combineAssignment(previous: FlowValue | undefined, value: FlowValue): FlowValue {
    return this.isCertain || !previous ? value : mergeValues(previous, value);
  }

  assignVariable(name: string, value: FlowValue, scope: Scope): void {
    let owner = scope;
    while (scope.outerNames?.has(name) && owner.parent && !owner.variables.has(name)) owner = owner.parent;
    owner.variables.set(name, this.combineAssignment(owner.variables.get(name), value));
  }

  recordCall(callee: FlowValue, args: CallArguments, repository = callee.repository): void {
    const controls = this.regions.flatMap(({ control }) => control ?? []);
    const name = createValue({ certain: new Set([callee.name ?? ""]) });
    const variables = [...(repository ? this.exportedVariables : [])].map(([key, value]) =>
      key === "CUDA_VISIBLE_DEVICES" ? value : derivePossibleValue([value]),
    );
    this.calls.push({
      ...collectProvenance([callee, name, packArguments(args), ...controls, ...variables]),
      ...args,
      name: callee.name ?? "",
      repository,
      isCertain: this.isCertain,
      isSwallowed: this.regions.some(({ isSwallowed }) => isSwallowed),
    });
  }

  /** Records the execution of one of the repository's scripts as a call with the program's arguments. */
  recordScript(path: string, isMain: boolean): FlowValue {
    const script = createValue({ name: path, repository: isMain ? "certain" : "possible" });
    this.recordCall(script, { positional: this.getArguments(), keywords: new Map() });
    return createValue({ repository: script.repository });
  }

  /** Returns `sys.argv[1:]` if the repository's code reads it. */
  getArguments(): FlowValue[] {
    return this.environment.readsArguments ? (this.argv.items?.slice(1) ?? [this.argv]) : [];
  }
}
