import { type ComponentChildren, createContext } from "preact";
import { useContext, useMemo, useState } from "preact/hooks";
import { formatCountWithNoun } from "../../../report/format/numbers.ts";
import { sanitizeTerminalOutput } from "../../terminal-output.ts";
import { highlightText } from "./highlight.tsx";
import { collapseText, sanitizePlainText } from "./lines.ts";

/** The number of lines shown from the start and from the end. */
type LineLimits = readonly [head: number, tail: number];
const DEFAULT_LINE_LIMITS = { code: [36, 6], output: [8, 10], prose: [14, 6] } as const;

/** The current search text. A long text that contains it is not collapsed. */
export const SearchTextContext = createContext("");

/** Renders a short `text` with the search text marked. */
export function MarkedText({ text }: { text: string }) {
  return <>{highlightText(text, undefined, useContext(SearchTextContext))}</>;
}

function CollapsibleText({
  text,
  lineLimits,
  renderPart,
}: {
  text: string;
  lineLimits: LineLimits;
  renderPart(part: string, searchText: string): ComponentChildren;
}) {
  const searchText = useContext(SearchTextContext);
  const [open, setOpen] = useState(false);
  return useMemo(() => {
    const isExpanded = open || (searchText && text.toLowerCase().includes(searchText.toLowerCase()));
    const collapsed = isExpanded ? undefined : collapseText(text, ...lineLimits);
    if (!collapsed) return <>{renderPart(text, searchText)}</>;
    return (
      <>
        {renderPart(collapsed.head, "")}
        <button type="button" class="unfold" onClick={() => setOpen(true)}>
          Show {formatCountWithNoun(collapsed.hidden, "more line")}
        </button>
        {renderPart(collapsed.tail, "")}
      </>
    );
  }, [text, open, searchText]);
}

function trimBlankLines(text: string): string {
  return text.replace(/^\n+/, "").trimEnd();
}

export function Code({
  text,
  language,
  lineLimits = DEFAULT_LINE_LIMITS.code,
}: {
  text: string;
  language?: string;
  lineLimits?: LineLimits;
}) {
  return (
    <pre class="code">
      <CollapsibleText
        text={trimBlankLines(sanitizePlainText(text))}
        lineLimits={lineLimits}
        renderPart={(part, searchText) => highlightText(part, language, searchText)}
      />
    </pre>
  );
}

export function Output({ text }: { text: string }) {
  const renderPart = (part: string, searchText: string) => highlightText(part, undefined, searchText);
  return (
    <pre class="output">
      <CollapsibleText
        text={trimBlankLines(sanitizeTerminalOutput(text))}
        lineLimits={DEFAULT_LINE_LIMITS.output}
        renderPart={renderPart}
      />
    </pre>
  );
}

function renderParagraphs(text: string, searchText: string): ComponentChildren {
  if (/^def \w+\(/m.test(text)) return <p class="mono">{highlightText(text, undefined, searchText)}</p>;
  const parts = text.split(/(`[^`\n]{1,200}`)/).map((part, index) => {
    const rendered = highlightText(part, undefined, searchText);
    return index % 2 ? <code>{rendered}</code> : rendered;
  });
  return <p>{parts}</p>;
}

/** Renders fenced code as code blocks. The fences are kept, so that a reply appears verbatim. */
function renderProse(text: string, searchText: string): ComponentChildren {
  return text.split(/(^ {0,3}```.*\n[\s\S]*?(?:^ {0,3}``` *$|(?![\s\S])))/m).map((part, index) => {
    if (index % 2 === 0) return trimBlankLines(part) && renderParagraphs(trimBlankLines(part), searchText);
    const [, openingFence = "", code = "", closingFence] = /^(.*\n)([\s\S]*?)( {0,3}``` *)?$/.exec(part) ?? [];
    return (
      <pre class="code">
        <span class="fence">{openingFence}</span>
        {highlightText(code, openingFence.trim().slice(3).toLowerCase(), searchText)}
        <span class="fence">{closingFence}</span>
      </pre>
    );
  });
}

export function Prose({ text, lineLimits = DEFAULT_LINE_LIMITS.prose }: { text: string; lineLimits?: LineLimits }) {
  return (
    <div class="prose">
      <CollapsibleText
        text={trimBlankLines(sanitizePlainText(text))}
        lineLimits={lineLimits}
        renderPart={renderProse}
      />
    </div>
  );
}

function renderPatch(text: string, searchText: string): ComponentChildren {
  return text.split("\n").map((line) => {
    const isHeader = /^(@@ |diff |index |(new|old|deleted) (file )?mode |--- (a\/|\/dev)|\+\+\+ (b\/|\/dev)|\\ )/.test(
      line,
    );
    const kind = isHeader ? "hunk" : line[0] === "+" ? "added" : line[0] === "-" ? "removed" : "";
    return <div class={`line ${kind}`}>{highlightText(line || " ", undefined, searchText)}</div>;
  });
}

/** A unified diff. */
export function Patch({ text }: { text: string }) {
  return (
    <div class="patch">
      <CollapsibleText
        text={trimBlankLines(sanitizePlainText(text))}
        lineLimits={DEFAULT_LINE_LIMITS.code}
        renderPart={renderPatch}
      />
    </div>
  );
}
