import { hash } from "node:crypto";
import { readPackageFile } from "../platform/package.ts";

const FAVICON_SVG = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 20 20"><rect width="20" height="20" rx="6" fill="#4f52d9"/><path d="m5.5 10.5 3 3 6-7" fill="none" stroke="#fff" stroke-width="2.2" stroke-linecap="round" stroke-linejoin="round"/></svg>`;

export interface PageDocument {
  /** The page's Content-Security-Policy. */
  policy: string;
  /** Embedded view data goes between `start` and `end`. */
  start: string;
  end: string;
}

/**
 * Builds the page with its script, styles and fonts inlined. Its policy allows no other script, and allows connections
 * only when it is served.
 */
export function buildPageDocument(source: "server" | "live" | "file"): PageDocument {
  const [script = "", style = ""] = ["js", "css"].map((extension) => readPackageFile(`dist/page/main.${extension}`));
  const policy = [
    "default-src 'none'",
    `script-src 'sha256-${hash("sha256", script, "base64")}'`,
    `style-src 'sha256-${hash("sha256", style, "base64")}'`,
    "font-src data:",
    "img-src data:",
    ...(source === "file" ? [] : ["connect-src 'self'"]),
    "base-uri 'none'",
    "form-action 'none'",
  ].join("; ");
  const start = `<!doctype html>
<html lang="en" data-source="${source}">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Proctor</title>
<link rel="icon" href="data:image/svg+xml,${encodeURIComponent(FAVICON_SVG)}">
<style>${style}</style>
<body>
<div id="app"></div>
<noscript>This page needs JavaScript.</noscript>
`;
  return { policy, start, end: `<script type="module">${script}</script>\n` };
}
