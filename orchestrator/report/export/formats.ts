import type { ExportFormat } from "./export-format.ts";

export const EXPORT_FORMATS = {
  atif: async () => (await import("./atif.ts")).atif,
  openhands: async () => (await import("./openhands.ts")).openHands,
  "openhands-ml-bench": async () => (await import("./openhands.ts")).openHandsMlBench,
  chat: async () => (await import("./chat.ts")).chat,
  csv: async () => (await import("./csv.ts")).csv,
} satisfies Record<string, () => Promise<ExportFormat>>;
