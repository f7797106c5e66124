// docs/library.md describes these.

export { codeActAgent } from "../agents/codeact/agent.ts";
export { type AgentDefinition, defineAgent } from "../agents/custom/agent.ts";
export { directAgent } from "../agents/direct/agent.ts";
export { okanaganAgent } from "../agents/okanagan/agent.ts";
export { playbackAgent } from "../agents/oracle/agent.ts";
export { createRegistry } from "./api/builtin-registry.ts";
export { type AnalyzeFailuresOptions, type AnalyzeResult, analyzeFailures } from "./api/commands/analyze.ts";
export { type CleanItem, type CleanOptions, removeStaleResources } from "./api/commands/clean.ts";
export { type CompareOptions, compareMatrix, compareRuns } from "./api/commands/compare.ts";
export { checkSetup, type DoctorOptions } from "./api/commands/doctor.ts";
export { type ExportResult, type ExportRunOptions, exportRun, planExport } from "./api/commands/export.ts";
export { createModelsFile } from "./api/commands/init.ts";
export { type JobPreview, type JobResult, type RunJobOptions, runJob } from "./api/commands/job.ts";
export { type MitigateOptions, mitigateRun } from "./api/commands/mitigate.ts";
export { type ReplayOptions, replayRun } from "./api/commands/replay.ts";
export { type RunOptions, runBenchmark } from "./api/commands/run.ts";
export { type ModelRunsResult, type RunModelsOptions, runModels } from "./api/commands/run-models.ts";
export { type ScoreOptions, scoreAnswers } from "./api/commands/score.ts";
export { summarizeRuns } from "./api/commands/summarize.ts";
export { type ValidateOptions, type ValidationResult, validateBenchmark } from "./api/commands/validate.ts";
export { startViewer, type ViewerServer, type ViewOptions } from "./api/commands/view.ts";
export type { ContextOptions } from "./api/context.ts";
export { type CreateEnvironmentOptions, createEnvironment } from "./api/create-environment.ts";
export { createHost } from "./api/default-host.ts";
export type { Check } from "./api/doctor/check.ts";
export { executeRun, type RunPreview } from "./api/execute-run.ts";
export type { JobDefinition } from "./api/job/job-schema.ts";
export { planRun } from "./api/planning/plan-run.ts";
export type {
  AgentFactory,
  AgentRegistration,
  BackendRegistration,
  BenchmarkRegistration,
  Registry,
} from "./api/registry.ts";
export { type RunConfig, type RunConfigInput, runConfigSchema } from "./api/run-config.ts";
export type {
  Answer,
  Benchmark,
  Dataset,
  Instance,
  LoadOptions,
  McpServer,
  RunServices,
  Score,
  Task,
  Trial,
  TrialContext,
  TrialFactory,
} from "./benchmarks/benchmark.ts";
export { bias } from "./benchmarks/bias/index.ts";
export { crosscode } from "./benchmarks/crosscode/index.ts";
export type { BenchmarkDefinition, Grade, SandboxTask, TextTask } from "./benchmarks/custom/definition.ts";
export { defineBenchmark } from "./benchmarks/custom/index.ts";
export { humanEval, mbpp } from "./benchmarks/humaneval/index.ts";
export { humanEvalComm } from "./benchmarks/humanevalcomm/index.ts";
export { mlBench } from "./benchmarks/ml-bench/index.ts";
export { sweBench } from "./benchmarks/swe-bench/index.ts";
export { tasks } from "./benchmarks/tasks/index.ts";
export type { Agent, AgentContext, Feedback } from "./environment/agent.ts";
export { ModelClient } from "./model/client.ts";
export { resolveModel } from "./model/config/resolve-model.ts";
export type { ImageBlock, ReplyBlock } from "./model/content.ts";
export { CostController } from "./model/cost/cost-controller.ts";
export { ReplyCache } from "./model/middleware/reply-cache.ts";
export type { Message, Model, ModelReply, ModelRequest } from "./model/model.ts";
export {
  ContextOverflowError,
  type ErrorCode,
  HaltError,
  InputError,
  ProctorError,
  SandboxLostError,
} from "./platform/errors.ts";
export type { Host } from "./platform/host.ts";
export { type AnalyzeOptions, analyzeRun } from "./report/analysis/analysis.ts";
export { formatAnalysis } from "./report/analysis/format.ts";
export type { Analysis } from "./report/analysis/results.ts";
export { rulesFor } from "./report/analysis/settings.ts";
export type { Comparison } from "./report/compare/comparison.ts";
export type { ComparisonMatrix } from "./report/compare/matrix.ts";
export { formatMatrix } from "./report/compare/matrix-table.ts";
export { formatComparison } from "./report/compare/tables.ts";
export { type Destination, writeExport } from "./report/export/destination.ts";
export type { Export, ExportOptions } from "./report/export/export.ts";
export { EXPORT_FORMATS } from "./report/export/formats.ts";
export { formatSummary } from "./report/summary/format-summary.ts";
export { type Summary, summarizeRun } from "./report/summary/summary.ts";
export type { RunResult } from "./run/execute-run.ts";
export type { Job, RunUpdate } from "./run/job.ts";
export type { RunPlan } from "./run/planning/plan.ts";
export type { TrainingEnvironment, TrainingStep } from "./run/training-environment.ts";
export type { Backend, SandboxSpec } from "./sandbox/backend.ts";
export { bubblewrapBackend } from "./sandbox/backends/bubblewrap/backend.ts";
export { dockerBackend } from "./sandbox/backends/docker/backend.ts";
export { kubernetesBackend } from "./sandbox/backends/kubernetes/backend.ts";
export type { SandboxRequest } from "./sandbox/provisioning/request.ts";
export { type CommandResult, FileError, Sandbox } from "./sandbox/sandbox.ts";
export { quote } from "./sandbox/shell/quote.ts";
export type { SpawnedProcess, SpawnOptions } from "./sandbox/spawned-process.ts";
export type { Action, ActionInput, Event, Observation } from "./trajectory/events.ts";
export type { Failure, FailureKind, ScoreWarning } from "./trajectory/failures/failure.ts";
export type { Manifest, Metric } from "./trajectory/manifest.ts";
export { openRun, type SavedRecord, type SavedRecordHeader, type SavedRun } from "./trajectory/open-run.ts";
export type { RunRecord, StopReason } from "./trajectory/record.ts";
export type { Toolset } from "./trajectory/toolset.ts";
