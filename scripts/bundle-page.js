// Bundles the viewer's page into one script and one style sheet, which carry their fonts and licences.
import { readdirSync, readFileSync } from "node:fs";
import { build } from "esbuild";

function licences(...packages) {
  const texts = packages.map((name) => {
    const file = readdirSync(`node_modules/${name}`).find((entry) => /^licen[cs]e/i.test(entry));
    return `${name}\n\n${readFileSync(`node_modules/${name}/${file}`, "utf8")}`;
  });
  // A browser turns CRLF into LF before it checks the page's hashes.
  return `/*!\n${texts.join("\n").replaceAll("\r", "").replaceAll("*/", "* /")}*/`;
}

await build({
  entryPoints: ["orchestrator/viewer/page/main.tsx"],
  outdir: "dist/page",
  bundle: true,
  format: "esm",
  target: "es2024",
  minify: true,
  loader: { ".woff2": "dataurl" },
  banner: {
    js: licences("preact", "diff", "lowlight", "highlight.js"),
    css: licences("@fontsource-variable/inter", "@fontsource-variable/jetbrains-mono"),
  },
  logLevel: "warning",
});
