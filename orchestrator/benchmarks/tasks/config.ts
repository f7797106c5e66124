import { posix } from "node:path";
import { z } from "zod";
import { AGENT_TOOL_FIELDS } from "./agent-tools.ts";
import { checkNetworkSettings, networkFields } from "./network-policy.ts";

/** Within the maximum delay of `setTimeout`. */
export const MAX_TIMEOUT_SECONDS = 2_000_000;
const MEGABYTES_PER_UNIT: Record<string, number> = { G: 1024, M: 1, K: 1 / 1024 };
const SIZE = /^\s*(\d+(?:\.\d+)?)\s*([GMK])(?:i?B|i)?\s*$/i;

const intervalSchema = z.number().nonnegative().max(MAX_TIMEOUT_SECONDS);
const timeoutSchema = z
  .number()
  .positive()
  .transform((seconds) => Math.min(seconds, MAX_TIMEOUT_SECONDS));
const userSchema = z.union([z.string().min(1), z.int().nonnegative().transform(String)]).optional();
const variablesSchema = z.record(z.string().regex(/^[A-Za-z_][\w.-]*$/), z.string()).default({});
const sizeSchema = z
  .string()
  .regex(SIZE, 'expected a size such as "2G" or "512M"')
  .transform((text) => {
    const [, amount, unit = ""] = SIZE.exec(text) ?? [];
    return Math.floor(Number(amount) * (MEGABYTES_PER_UNIT[unit.toUpperCase()] ?? 0));
  });

/** Creates the schema of an unsupported setting. Only an empty array is accepted. */
function createUnsupportedSchema(featureName: string) {
  const isEmptyArray = (value: unknown): boolean => Array.isArray(value) && value.length === 0;
  return z.unknown().refine(isEmptyArray, `Proctor does not support ${featureName}`).optional();
}

const healthcheckSchema = z.strictObject({
  command: z.string().min(1),
  interval_sec: intervalSchema.default(5),
  timeout_sec: timeoutSchema.default(30),
  start_period_sec: intervalSchema.default(0),
  start_interval_sec: intervalSchema.default(5),
  retries: z.int().nonnegative().default(3),
});
export type Healthcheck = z.infer<typeof healthcheckSchema>;

const environmentSchema = z
  .strictObject({
    ...networkFields,
    allow_internet: z.boolean().optional(),
    build_timeout_sec: timeoutSchema.default(600),
    docker_image: z.string().optional(),
    os: z
      .string()
      .regex(/^linux$/i, "Proctor runs only Linux tasks")
      .optional(),
    workdir: z.string().startsWith("/", "expected an absolute path").optional(),
    cpus: z.number().positive().optional(),
    memory_mb: z.int().positive().optional(),
    memory: sizeSchema.optional(),
    storage_mb: z.int().positive().optional(),
    storage: sizeSchema.optional(),
    gpus: z.int().nonnegative().default(0),
    gpu_types: z.array(z.string()).optional(),
    env: variablesSchema,
    healthcheck: healthcheckSchema.optional(),
    ...AGENT_TOOL_FIELDS,
    tpu: createUnsupportedSchema("TPUs"),
  })
  .superRefine(checkNetworkSettings)
  .transform(({ memory, storage, allow_internet, ...rest }, context) => {
    const legacySizes = { memory, storage };
    for (const name of ["memory", "storage"] as const) {
      const megabytes = rest[`${name}_mb`];
      if (legacySizes[name] !== undefined && megabytes !== undefined && legacySizes[name] !== megabytes)
        context.addIssue({
          code: "custom",
          path: [name],
          input: legacySizes[name],
          message: `it contradicts ${name}_mb`,
        });
    }
    return {
      ...rest,
      memory_mb: rest.memory_mb ?? memory,
      storage_mb: rest.storage_mb ?? storage,
      network_mode: rest.network_mode ?? (allow_internet === false ? "no-network" : "public"),
    };
  });
export type EnvironmentConfig = z.infer<typeof environmentSchema>;

const hasParentSegment = (path: string): boolean => path.split(/[/\\]/).includes("..");
const artifactSchema = z.preprocess(
  (value) => (typeof value === "string" ? { source: value } : value),
  z
    .strictObject({
      source: z
        .string()
        .min(1)
        .refine((path) => !hasParentSegment(path), 'expected a path without ".."'),
      destination: z
        .string()
        .refine((path) => !hasParentSegment(path) && !posix.isAbsolute(path), 'expected a relative path without ".."')
        .optional(),
      exclude: z.array(z.string()).default([]),
      service: z.string().min(1).optional(),
    })
    .refine(({ source, service = "main" }) => service === "main" || posix.isAbsolute(source), {
      path: ["source"],
      message: "expected an absolute path, because it is in a sidecar",
    }),
);
export type ArtifactConfig = z.infer<typeof artifactSchema>;

const collectHookSchema = z.strictObject({
  command: z.string().min(1),
  service: z.string().min(1).optional(),
  timeout_sec: timeoutSchema.default(60),
  user: userSchema,
});
export type CollectHook = z.infer<typeof collectHookSchema>;

const schemaVersion = z.coerce
  .string()
  .regex(/^1(\.|$)/, "Proctor reads version 1 of the schema")
  .optional();

const agentSchema = z
  .strictObject({ ...networkFields, user: userSchema, timeout_sec: timeoutSchema.optional() })
  .superRefine(checkNetworkSettings)
  .prefault({});

const verifierSchema = z
  .strictObject({
    ...networkFields,
    user: userSchema,
    timeout_sec: timeoutSchema.default(600),
    env: variablesSchema,
    environment_mode: z.enum(["shared", "separate"]).optional(),
    environment: environmentSchema.optional(),
    collect: z.array(collectHookSchema).optional(),
  })
  .superRefine(checkNetworkSettings)
  .refine(({ environment, environment_mode }) => !environment || environment_mode !== "shared", {
    path: ["environment"],
    message: 'it contradicts environment_mode = "shared"',
  })
  .prefault({});

const stepSchema = z.strictObject({
  name: z.string().regex(/^(?!\.\.?$)[^/\\\0]+$/, "expected the name of a directory in steps/"),
  agent: agentSchema,
  verifier: verifierSchema,
  min_reward: z.union([z.number(), z.record(z.string(), z.number())]).optional(),
  healthcheck: healthcheckSchema.optional(),
  artifacts: z.array(artifactSchema).default([]),
});
export type StepConfig = z.infer<typeof stepSchema>;

/** A task's hash covers the parsed value, so a new key must have no default. */
export const configSchema = z.strictObject({
  schema_version: schemaVersion,
  version: schemaVersion,
  source: z.string().optional(),
  task: z.looseObject({}).optional(),
  metadata: z.looseObject({}).default({}),
  artifacts: z.array(artifactSchema).default([]),
  agent: agentSchema,
  verifier: verifierSchema,
  solution: z.strictObject({ env: variablesSchema }).prefault({}),
  environment: environmentSchema.prefault({}),
  steps: z
    .array(stepSchema)
    .refine((steps) => new Set(steps.map(({ name }) => name)).size === steps.length, "expected distinct names")
    .optional(),
  multi_step_reward_strategy: z.enum(["mean", "final"]).optional(),
});
export type TaskConfig = z.infer<typeof configSchema>;
