import { truncateList } from "../../platform/truncated-list.ts";
import { formatTable, replaceControlCharacters } from "../../report/format/table.ts";
import {
  compareSettings,
  describeDifference,
  findChangedPins,
  formatTruncatedValues,
  getScoringSettings,
  type Manifest,
  type SettingDifference,
} from "../../trajectory/manifest.ts";
import { openRun, type SavedObservation, type SavedPair, type SavedRecord } from "../../trajectory/open-run.ts";
import { formatSampleId, type SampleId } from "../../trajectory/record.ts";

/** The name of the agent that replays a run under that run's settings. */
export const REPLAY_AGENT = "replay";
export const REPLAY_FILE = "replay.json";

const MAX_LINE_LENGTH = 2000;

export interface Divergence {
  /** The 1-based index of the agent's action; `action` describes it in one line. */
  step: number;
  action: string;
  /** The first part that differs: `observation` (its kind), `exit_code`, or a line of the content such as `line 3`. */
  part: string;
  /** `null` if the part is missing. */
  recorded: unknown;
  replayed: unknown;
}

export interface ReplayedRecord extends SampleId {
  first_difference: Divergence | null;
  /** The scores that changed. */
  scores: Record<string, { recorded: number | null; replayed: number | null }>;
}

export interface ReplayComparison {
  parent: string;
  /**
   * The number of replayed and scored records; of those, how many have a different observation, and a different score.
   */
  compared: number;
  diverged: number;
  score_changed: number;
  /** The settings that differ from the parent's. */
  conditions: SettingDifference[];
  records: ReplayedRecord[];
}

type StepOutcome = Pick<SavedObservation, "observation" | "content" | "extras">;

/** Pairs each agent action with its outcome: an observation, or the benchmark's response to a message. */
function extractSteps(history: SavedPair[]): { action: string; outcome: StepOutcome }[] {
  return history.flatMap(([action, observation], index) => {
    if (action.source !== "agent") return [];
    const [next] = history[index + 1] ?? [];
    const answer = next?.source === "user" && { observation: "message", content: `${next.args.content}`, extras: {} };
    return { action: action.message ?? action.action, outcome: answer || observation };
  });
}

function compareOutcomes(
  recorded: StepOutcome,
  replayed?: StepOutcome,
): Omit<Divergence, "step" | "action"> | undefined {
  if (recorded.observation !== replayed?.observation)
    return { part: "observation", recorded: recorded.observation, replayed: replayed?.observation ?? null };
  const recordedValue = recorded.extras.exit_code ?? null;
  const replayedValue = replayed.extras.exit_code ?? null;
  if (recordedValue !== replayedValue) return { part: "exit_code", recorded: recordedValue, replayed: replayedValue };
  if (recorded.content === replayed.content) return undefined;
  const before = recorded.content.split("\n");
  const after = replayed.content.split("\n");
  let line = 0;
  while (before[line] === after[line]) line++;
  let column = 0;
  while (before[line]?.[column] === after[line]?.[column] && before[line]?.[column] !== undefined) column++;
  const start = Math.max(0, column - MAX_LINE_LENGTH / 2);
  const getExcerpt = (lines: string[]): string | null => lines[line]?.slice(start, start + MAX_LINE_LENGTH) ?? null;
  return { part: `line ${line + 1}`, recorded: getExcerpt(before), replayed: getExcerpt(after) };
}

function findFirstDifference(recorded: SavedRecord, replayed: SavedRecord): Divergence | null {
  const replayedSteps = extractSteps(replayed.history);
  for (const [index, { action, outcome }] of extractSteps(recorded.history).entries()) {
    const difference = compareOutcomes(outcome, replayedSteps[index]?.outcome);
    if (difference) return { step: index + 1, action, ...difference };
  }
  return null;
}

function findChangedScores(
  recorded: SavedRecord,
  replayed: SavedRecord,
  { metrics }: Manifest,
): ReplayedRecord["scores"] {
  const changes = metrics.flatMap(({ name }) => {
    const recordedValue = recorded.metrics[name];
    const replayedValue = replayed.metrics[name];
    return recordedValue === undefined || replayedValue === undefined || recordedValue === replayedValue
      ? []
      : [[name, { recorded: recordedValue, replayed: replayedValue }]];
  });
  return Object.fromEntries(changes);
}

/** Compares each scored record of the replay in `directory` with the parent's record. */
export async function compareReplay(
  parent: { path: string; manifest: Manifest },
  directory: string,
  manifest: Manifest,
): Promise<ReplayComparison> {
  const replay = await openRun(directory);
  const sampleIds = await replay.collectHeaders((header) => header.status === "scored" && formatSampleId(header));
  const indexes = new Map(sampleIds.map((sampleId, index) => [sampleId, index]));
  const records: ReplayedRecord[] = [];
  for await (const recorded of (await openRun(parent.path)).records()) {
    const replayed = await replay.readRecordAt(indexes.get(formatSampleId(recorded)) ?? -1);
    if (!replayed) continue;
    const { key, sample } = recorded;
    const scores = findChangedScores(recorded, replayed, manifest);
    records.push({ key, sample, first_difference: findFirstDifference(recorded, replayed), scores });
  }
  return {
    parent: parent.path,
    compared: records.length,
    diverged: records.filter(({ first_difference }) => first_difference).length,
    score_changed: records.filter(hasNewScore).length,
    conditions: [
      ...compareSettings(getScoringSettings(parent.manifest), getScoringSettings(manifest)),
      ...findChangedPins(parent.manifest, manifest),
    ],
    records,
  };
}

function hasNewScore({ scores }: ReplayedRecord): boolean {
  return Object.keys(scores).length > 0;
}

function formatRecord({ key, sample, first_difference: difference, scores }: ReplayedRecord): string {
  const changes = Object.entries(scores).map(([name, { recorded, replayed }]) => `${name} ${recorded} → ${replayed}`);
  const [recorded, replayed] = formatTruncatedValues([difference?.recorded, difference?.replayed], 100);
  const rows = difference
    ? [
        [`step ${difference.step}`, difference.action.slice(0, 100)],
        [`${difference.part}, recorded`, recorded],
        [`${difference.part}, replayed`, replayed],
      ]
    : [["Every observation is the same."]];
  return `${key}${sample > 0 ? `, sample ${sample}` : ""}: ${changes.join(", ") || "the same scores"}\n${formatTable(rows)}`;
}

export function formatReplay({
  parent,
  compared,
  diverged,
  score_changed,
  conditions,
  records,
}: ReplayComparison): string {
  const changed = [
    ...records.filter(hasNewScore),
    ...records.filter((record) => !hasNewScore(record) && record.first_difference),
  ];
  const paragraphs = [
    `Replay of ${parent}: of ${compared} replayed, ${diverged} had an observation that differs, and ${score_changed} a new score.`,
    ...(conditions.length > 0 ? [["Its conditions differ:", ...conditions.map(describeDifference)].join("\n  ")] : []),
    ...truncateList(changed.map(formatRecord), (omittedCount) => `${omittedCount} more are in ${REPLAY_FILE}.`),
  ];
  return replaceControlCharacters(paragraphs.join("\n\n"));
}
