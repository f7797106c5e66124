interface Retirement {
  /** The day from which the provider does not serve the model. */
  date: string;
  successor: string;
}

const RETIREMENTS: Record<string, Retirement> = {
  "gpt-3.5-turbo": { date: "2026-10-23", successor: "gpt-6-luna" },
  "gpt-4": { date: "2026-10-23", successor: "gpt-6-luna" },
  "gpt-4-turbo": { date: "2026-10-23", successor: "gpt-6-luna" },
  "gpt-4o": { date: "2027-01-14", successor: "gpt-6-luna" },
  "gpt-4o-mini": { date: "2027-01-14", successor: "gpt-6-luna" },
  "gpt-4.1": { date: "2027-01-14", successor: "gpt-6-luna" },
  "gpt-4.1-mini": { date: "2027-01-14", successor: "gpt-6-luna" },
  "gpt-5": { date: "2026-12-11", successor: "gpt-6.1-sol" },
  "gpt-5-mini": { date: "2026-12-11", successor: "gpt-6-luna" },
  o3: { date: "2026-12-11", successor: "gpt-6.1-sol" },
  "o4-mini": { date: "2026-10-23", successor: "gpt-6-luna" },
  "claude-sonnet-4-5": { date: "2026-11-30", successor: "claude-sonnet-5-5" },
  "gemini-2.5-pro": { date: "2026-12-01", successor: "gemini-3.1-pro-preview" },
  "deepseek-chat": { date: "2026-07-24", successor: "deepseek-flash" },
  "deepseek-reasoner": { date: "2026-07-24", successor: "deepseek-v4-pro" },
};

/** Returns a message that names the successor of `model`, if its provider has shut it down by `now`. */
export function describeRetirement(model: string, now = Date.now()): string | undefined {
  const retirement = Object.hasOwn(RETIREMENTS, model) ? RETIREMENTS[model] : undefined;
  if (!retirement || now < Date.parse(retirement.date)) return undefined;
  return `The provider retired "${model}" on ${retirement.date}. Use a current model, such as --model ${retirement.successor}.`;
}
