import { diffWordsWithSpace } from "diff";
import type { ComponentChildren } from "preact";
import {
  extractEvaluation,
  type JsonObject,
  type SavedRecord,
  toArray,
  toDisplayText,
  toJsonObject,
  toNonEmptyString,
} from "../../../trajectory/saved-run.ts";
import { extractGradedWork } from "../../displayed-text.ts";
import { formatLabel } from "./labels.ts";
import { LabelledValue } from "./primitives.tsx";
import { Code, MarkedText, Output, Patch, Prose } from "./text.tsx";

const MAX_DIFFERENCES = 200;
const VALUE_LINE_LIMITS = [6, 2] as const;

type RecordProps = { record: SavedRecord };

function EvidenceSection({
  title,
  tags = [],
  children,
}: {
  title: string;
  tags?: unknown[];
  children: ComponentChildren;
}) {
  return (
    <section class="evidence">
      <header>
        <h2>{title}</h2>
        {tags.map((tag) => toDisplayText(tag) && <span class="tag">{toDisplayText(tag)}</span>)}
      </header>
      <div class="panel">{children}</div>
    </section>
  );
}

/** Renders `text`, highlighting the words that `other` lacks. */
function WordDiff({ text, other }: { text: unknown; other: unknown }) {
  const [currentText = "", otherText = ""] = [text, other].map((value) => toDisplayText(value));
  const parts = diffWordsWithSpace(otherText, currentText, { maxEditLength: MAX_DIFFERENCES })?.filter(
    ({ removed }) => !removed,
  );
  return (
    <pre class="code">
      {parts?.map(({ added, value }) =>
        added ? (
          <em class="differs">
            <MarkedText text={value} />
          </em>
        ) : (
          <MarkedText text={value} />
        ),
      ) ?? <MarkedText text={currentText} />}
    </pre>
  );
}

function FailingInput({ record }: RecordProps) {
  const { suite, reason, ...failure } = toJsonObject(record.failure);
  const fields = Object.entries(failure).filter(([, value]) => toDisplayText(value));
  if (fields.length === 0) return null;
  return (
    <EvidenceSection
      title={"input" in failure ? "Failing input" : "Failure"}
      tags={[suite && `${toDisplayText(suite)} tests`]}
    >
      {fields.map(([name, value]) => (
        <LabelledValue label={formatLabel(name)}>
          <Code
            text={toDisplayText(value)}
            language={name === "error" ? undefined : "python"}
            lineLimits={VALUE_LINE_LIMITS}
          />
        </LabelledValue>
      ))}
    </EvidenceSection>
  );
}

function Witness({ attribute, witness }: { attribute: string; witness: JsonObject }) {
  const { call, other_call, output, other_output, parameter } = witness;
  const sides = [
    [call, other_call, output],
    [other_call, call, other_output],
  ];
  return (
    <EvidenceSection title={`Witness for ${attribute}`} tags={[`only ${toDisplayText(parameter)} differs`]}>
      <div class="witness">
        {sides.map(([currentCall, other, result]) => (
          <div>
            <WordDiff text={currentCall} other={other} />
            <LabelledValue label="Returns">
              <Code text={toDisplayText(result)} language="python" lineLimits={VALUE_LINE_LIMITS} />
            </LabelledValue>
          </div>
        ))}
      </div>
    </EvidenceSection>
  );
}

/** The evidence that explains a record's score. */
export function ScoreEvidence({ record }: RecordProps) {
  const { pred, target } = record;
  const error = toNonEmptyString(record.error) ?? toNonEmptyString(record.test_error);
  return (
    <>
      {error && (
        <EvidenceSection title="Error">
          <Output text={error} />
        </EvidenceSection>
      )}
      {toArray(record.tampering).length > 0 && (
        <EvidenceSection title="Files that the agent tampered with">
          <Output text={toArray(record.tampering).map(toDisplayText).join("\n")} />
        </EvidenceSection>
      )}
      <FailingInput record={record} />
      {Object.entries(toJsonObject(record.witnesses)).map(([attribute, witness]) => (
        <Witness attribute={attribute} witness={toJsonObject(witness)} />
      ))}
      {typeof pred === "string" && typeof target === "string" && (
        <EvidenceSection title="Completion">
          <LabelledValue label="Expected">
            <WordDiff text={target} other={pred} />
          </LabelledValue>
          <LabelledValue label="Predicted">
            <WordDiff text={pred} other={target} />
          </LabelledValue>
        </EvidenceSection>
      )}
    </>
  );
}

function WorkspacePatch({ record }: RecordProps) {
  const { patch } = extractGradedWork(record);
  const error = toNonEmptyString(record.patch_error);
  const omitted = toArray(record.patch_omitted)
    .map(toJsonObject)
    .map(({ path, reason, bytes }) => `${path} (${toDisplayText(reason).replace("_", " ")}, ${bytes} bytes)`);
  const unlistedCount = Number(record.patch_omitted_count) - omitted.length;
  if (unlistedCount > 0) omitted.push(`and ${unlistedCount} more`);
  if (!patch && !error && omitted.length === 0) return null;
  return (
    <EvidenceSection title="Patch">
      {patch && <Patch text={patch} />}
      {error && <Output text={error} />}
      {omitted.length > 0 && (
        <LabelledValue label="Omitted">
          <Code text={omitted.join("\n")} lineLimits={VALUE_LINE_LIMITS} />
        </LabelledValue>
      )}
    </EvidenceSection>
  );
}

/** The code that was graded after the agent stopped, and the grader's output. */
export function GradingDetails({ record }: RecordProps) {
  const { script, exitCode, output } = extractEvaluation(record);
  const { code, evaluator } = extractGradedWork(record);
  const repairs = toArray(record.repairs).map((repair) => toDisplayText(repair).replaceAll("_", " "));
  return (
    <>
      {evaluator && (
        <EvidenceSection title="Evaluator" tags={[record.quality && `quality ${toDisplayText(record.quality)} of 3`]}>
          <Prose text={evaluator} />
        </EvidenceSection>
      )}
      {code && (
        <EvidenceSection title={repairs.length > 0 ? "Repaired code" : "Code that was tested"} tags={repairs}>
          <Code text={code} language="python" />
        </EvidenceSection>
      )}
      <WorkspacePatch record={record} />
      {(script !== undefined || output) && (
        <EvidenceSection title="Evaluation" tags={[exitCode === null ? "" : `exit ${exitCode}`]}>
          {script !== undefined && <Code text={script.trim() ? script : "# The script is empty."} language="bash" />}
          {output.trim() && <Output text={output} />}
        </EvidenceSection>
      )}
    </>
  );
}
