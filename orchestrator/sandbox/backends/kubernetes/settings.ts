import { z } from "zod";
import { readYaml } from "../../../input/yaml.ts";
import { resolvePackagePath } from "../../../platform/package.ts";

const UNITS: Record<string, number> = {
  m: 1e-3,
  k: 1e3,
  M: 1e6,
  G: 1e9,
  T: 1e12,
  Ki: 2 ** 10,
  Mi: 2 ** 20,
  Gi: 2 ** 30,
  Ti: 2 ** 40,
};
const QUANTITY_PATTERN = /^(\d+(?:\.\d+)?)([mkMGT]|[KMGT]i)?$/;

/** Converts a Kubernetes quantity such as `500m` or `4Gi` to a number. */
export function parseQuantity(quantity: string): number {
  const [, number, unit = ""] = QUANTITY_PATTERN.exec(quantity) ?? [];
  return Number(number) * (UNITS[unit] ?? 1);
}

// YAML parses `2` and `true` as a number and a boolean, but Kubernetes requires strings.
const scalarString = z.union([z.string(), z.number(), z.boolean()]).transform(String);
const stringMap = z.record(z.string(), scalarString);
const quantity = scalarString.pipe(z.string().regex(QUANTITY_PATTERN, "expected a quantity such as 2, 500m or 4Gi"));
const memory = quantity.refine(
  (text) => !(parseQuantity(text) < 2 ** 24),
  "expected at least 16Mi, with a unit as in 4Gi",
);
const resources = z.strictObject({ cpu: quantity, memory, "ephemeral-storage": quantity }).partial();
const seconds = z.int().positive();

const toleration = z
  .strictObject({
    key: z.string(),
    operator: z.enum(["Exists", "Equal"]),
    value: scalarString,
    effect: z.enum(["NoSchedule", "PreferNoSchedule", "NoExecute"]),
    tolerationSeconds: z.int(),
  })
  .partial();

const schema = z.strictObject({
  context: z.string().optional(),
  namespace: z
    .string()
    .regex(/^[a-z\d]([a-z\d-]*[a-z\d])?$/, "expected lower-case letters, digits and dashes")
    .optional(),
  requests: resources,
  limits: resources,
  gpu_resource: z.string(),
  node_selector: stringMap,
  tolerations: z.array(toleration),
  runtime_class: z.string().optional(),
  priority_class: z.string().optional(),
  labels: stringMap,
  annotations: stringMap,
  pull_secrets: z.array(z.string()),
  pull_policy: z.enum(["Always", "IfNotPresent", "Never"]),
  images: z.strictObject({ relay: z.string(), python: z.string(), functions: z.string() }).partial(),
  schedule_timeout_seconds: seconds,
  policy_timeout_seconds: seconds.max(150),
  deadline_seconds: seconds,
});

export type KubernetesSettings = z.infer<typeof schema>;

/** Returns configs/kubernetes.yaml merged with the overrides in `file`. Throws `InputError`. */
export async function readSettings(file: string | undefined): Promise<KubernetesSettings> {
  const defaults = await readYaml(resolvePackagePath("configs/kubernetes.yaml"), schema);
  const overrides = (file && (await readYaml(file, schema.partial().nullable()))) || {};
  return {
    ...defaults,
    ...overrides,
    requests: { ...defaults.requests, ...overrides.requests },
    limits: { ...defaults.limits, ...overrides.limits },
    images: { ...defaults.images, ...overrides.images },
  };
}
