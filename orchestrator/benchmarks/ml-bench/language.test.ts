import { expect, test } from "vitest";
import { detectLanguage, extractCode } from "./language.ts";

test.each(["# note\nimport torch", "from a.b import C", "x=torch.randn(1)", "a, b = 1, 2", "#!/usr/bin/env python3"])(
  "%j is Python",
  (code) => expect(detectLanguage(code, "bash")).toBe("python"),
);

test.each(["python a.py", "GPU=1 python a.py", "N=3\n./a.sh $N", "main() {\n:\n}", "python - <<EOF\nimport a\nEOF"])(
  "%j is bash",
  (code) => expect(detectLanguage(code, "python")).toBe("bash"),
);

const formatCodeBlock = (label, body) => `\`\`\`${label}\n${body}\n\`\`\`\n`;

test.each([
  ["prose around a block", `Try:\n${formatCodeBlock("sh", "ls")}Done.`, "ls\n"],
  ["a truncated block", "```python\nimport a", "import a"],
  ["steps in several blocks", formatCodeBlock("bash", "cd a") + formatCodeBlock("bash", "ls"), "cd a\n\nls\n"],
  [
    "Python after its installation",
    formatCodeBlock("bash", "pip install a") + formatCodeBlock("python", "import a"),
    "import a\n",
  ],
  ["code before sample output", formatCodeBlock("bash", "ls") + formatCodeBlock("text", "torch.Size([1])"), "ls\n"],
  ["a block in a list", "1. Run:\n   ```python\n   if a:\n     b()\n   ```", "if a:\n  b()\n"],
  ["a block that begins after prose", `Run: ${formatCodeBlock("bash", "ls")}`, "ls\n"],
  [
    "what follows the reasoning",
    `<think>\n${formatCodeBlock("sh", "rm a")}That's wrong.</think>${formatCodeBlock("sh", "ls")}`,
    "ls\n",
  ],
  ["bare code after the reasoning", "<think>Hm.</think>ls", "ls"],
  ["CRLF line endings", "cd a\r\nls\r\n", "cd a\nls\n"],
])("extracts code from %s", (_, reply, code) => expect(extractCode(reply).code).toBe(code));

test.each([
  ["writes Markdown", `cat > a.md <<'EOF'\n${formatCodeBlock("sh", "ls")}EOF\n`],
  ["has tilde separators in comments", "cd a\n# ~~~~~~\nls\n"],
  ["has reasoning tags in its arguments", `python a.py --prompt "Go <think> on" --stop '</think>'\n`],
])("leaves a script that %s unchanged", (_, code) => {
  expect(extractCode(code)).toEqual({ code, repairs: [] });
});
