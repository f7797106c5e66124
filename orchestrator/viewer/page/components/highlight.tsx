import bash from "highlight.js/lib/languages/bash";
import csharp from "highlight.js/lib/languages/csharp";
import java from "highlight.js/lib/languages/java";
import json from "highlight.js/lib/languages/json";
import python from "highlight.js/lib/languages/python";
import typescript from "highlight.js/lib/languages/typescript";
import { createLowlight } from "lowlight";
import type { ComponentChildren } from "preact";

/** Longer code is not highlighted, because highlighting can take superlinear time. */
const MAX_HIGHLIGHTED_CHARS = 12_000;
const MAX_MARKED_PARTS = 200;

const lowlight = createLowlight({ bash, csharp, java, json, python, typescript });
type HighlightToken = ReturnType<typeof lowlight.highlight>["children"][number];

function markMatches(text: string, searchText: string): ComponentChildren {
  if (!searchText) return text;
  const parts = text.split(new RegExp(`(${searchText.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i"));
  const markedParts = parts.slice(0, MAX_MARKED_PARTS).map((part, index) => (index % 2 ? <mark>{part}</mark> : part));
  return [...markedParts, parts.slice(MAX_MARKED_PARTS).join("")];
}

/**
 * Applies syntax highlighting for `language` and marks `searchText`. The result consists of text nodes; `text` is never
 * parsed as HTML.
 */
export function highlightText(text: string, language: string | undefined, searchText: string): ComponentChildren {
  // A match may span several tokens, so a text that contains one is not split into tokens.
  const hasMatch = searchText && text.toLowerCase().includes(searchText.toLowerCase());
  if (hasMatch || !language || !lowlight.registered(language) || text.length > MAX_HIGHLIGHTED_CHARS)
    return markMatches(text, searchText);
  const renderToken = (token: HighlightToken): ComponentChildren =>
    token.type === "element" ? (
      <span class={[token.properties.className].flat().join(" ")}>{token.children.map(renderToken)}</span>
    ) : (
      "value" in token && token.value
    );
  return lowlight.highlight(language, text).children.map(renderToken);
}
