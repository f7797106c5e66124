import { isJsonObject } from "../input/schema.ts";
import type { Manifest } from "../trajectory/manifest.ts";

/** Formats a run's temperature and top-p as file name parts, such as `t20` and `p95`. Unset values are omitted. */
export function formatSamplingNameParts({ model }: Manifest["settings"]): string[] {
  const { temperature, top_p } = isJsonObject(model) ? model : ({} as Record<string, unknown>);
  return Object.entries({ t: temperature, p: top_p }).flatMap(([prefix, value]) =>
    typeof value === "number" ? prefix + String(Math.round(value * 100)).padStart(2, "0") : [],
  );
}
