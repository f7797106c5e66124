import { isIP } from "node:net";
import { z } from "zod";
import { isJsonObject } from "../../../input/schema.ts";
import {
  booleanSchema,
  commandSchema,
  cpusSchema,
  createIgnoredFields,
  createNameMapSchema,
  createRefusedFields,
  durationSchema,
  listSchema,
  scalarSchema,
  sizeSchema,
  variablesSchema,
} from "./values.ts";

export const MAIN_SERVICE = "main";
export const OPENS_HOST = "Proctor refuses it, because it would open the host to the task";
const UNSUPPORTED = "Proctor does not support it";
const MAX_SERVICES = 64;
/** Those that every service has. */
const DEFAULT_CAPABILITY_PATTERN =
  /^(CAP_)?(AUDIT_WRITE|CHOWN|DAC_OVERRIDE|FOWNER|FSETID|KILL|MKNOD|NET_BIND_SERVICE|SETFCAP|SETGID|SETPCAP|SETUID|SYS_CHROOT)$/i;

const nameSchema = z.string().regex(/^\w[\w.-]*$/, "expected letters, digits, dots, hyphens and underscores");
const absolutePathSchema = z.string().startsWith("/", "expected an absolute path");

/** As `z.strictObject`, but a key without a value counts as absent. */
function createTableSchema<Shape extends z.ZodRawShape>(shape: Shape, expandShorthand = (input: unknown) => input) {
  return z.preprocess((input) => {
    const table = expandShorthand(input);
    return isJsonObject(table)
      ? Object.fromEntries(Object.entries(table).filter(([, value]) => value !== null))
      : table;
  }, z.strictObject(shape));
}

const buildSchema = createTableSchema(
  {
    context: z.string().default("."),
    dockerfile: z.string().optional(),
    target: z.string().optional(),
    args: variablesSchema.default({}),
    ...createRefusedFields(OPENS_HOST, ["ssh", "secrets", "privileged", "entitlements"]),
    ...createRefusedFields(UNSUPPORTED, ["additional_contexts", "dockerfile_inline", "extra_hosts"]),
    ...createIgnoredFields(["cache_from", "cache_to", "labels", "network", "no_cache", "platforms", "pull", "tags"]),
  },
  (input) => (typeof input === "string" ? { context: input } : input),
);

function expandMountShorthand(input: unknown): unknown {
  if (typeof input !== "string") return input;
  const [source = "", target, options = ""] = input.split(":");
  if (target === undefined) return { type: "volume", target: source };
  const type = /^[./~]/.test(source) ? "bind" : "volume";
  return { type, source, target, read_only: options.split(",").includes("ro") };
}

const mountSchema = createTableSchema(
  {
    type: z.enum(["volume", "bind", "tmpfs"]),
    source: z.string().optional(),
    target: absolutePathSchema,
    read_only: booleanSchema.default(false),
    tmpfs: z.object({ size: sizeSchema.optional() }).optional(),
    volume: z.object(createRefusedFields(UNSUPPORTED, ["subpath", "nocopy"])).optional(),
    ...createIgnoredFields(["bind", "consistency"]),
  },
  expandMountShorthand,
);

const healthcheckSchema = createTableSchema({
  test: z.union([z.array(scalarSchema), z.string().transform((script) => ["CMD-SHELL", script])]).optional(),
  disable: booleanSchema.optional(),
  interval: durationSchema.optional(),
  timeout: durationSchema.optional(),
  start_period: durationSchema.optional(),
  start_interval: durationSchema.optional(),
  retries: z.coerce.number().int().nonnegative().optional(),
}).refine(
  ({ test }) => !test || /^(CMD|CMD-SHELL|NONE)$/.test(test[0] ?? ""),
  "test must begin with CMD, CMD-SHELL or NONE",
);

const extraHostsSchema = z.preprocess(
  (input) => (isJsonObject(input) ? Object.entries(input).map((pair) => pair.join("=")) : input),
  z.array(
    z
      .string()
      .transform((entry) => entry.replace("=", ":").replace(/[[\]]/g, ""))
      .refine((entry) => !entry.endsWith(":host-gateway"), { message: OPENS_HOST, abort: true })
      .refine((entry) => isIP(entry.replace(/^[\w.-]+:/, "")), "expected a name and an IP address"),
  ),
);

const deploySchema = createTableSchema({
  replicas: z.literal([1, "1"], UNSUPPORTED).optional(),
  resources: createTableSchema({
    limits: z.object({ cpus: cpusSchema.optional(), memory: sizeSchema.optional() }).optional(),
    reservations: z.object(createRefusedFields("set environment.gpus in task.toml instead", ["devices"])).optional(),
  }).optional(),
  ...createIgnoredFields(["labels", "mode", "restart_policy"]),
});

const dependencySchema = z.object({
  condition: z
    .enum(["service_started", "service_healthy", "service_completed_successfully"])
    .default("service_started"),
  required: booleanSchema.default(true),
});
const portSchema = z.union([scalarSchema, z.object({ target: scalarSchema }).transform(({ target }) => target)]);

const serviceSchema = createTableSchema({
  image: z.string().optional(),
  build: buildSchema.optional(),
  command: commandSchema.optional(),
  entrypoint: commandSchema.optional(),
  environment: variablesSchema.default({}),
  env_file: z
    .preprocess(
      (input) => [input].flat().map((item) => (typeof item === "string" ? { path: item } : item)),
      z.array(z.object({ path: z.string(), required: booleanSchema.default(true) })),
    )
    .default([]),
  user: scalarSchema.optional(),
  working_dir: absolutePathSchema.optional(),
  healthcheck: healthcheckSchema.optional(),
  depends_on: createNameMapSchema(dependencySchema).default({}),
  profiles: z.array(z.string()).default([]),
  volumes: z.array(mountSchema).default([]),
  tmpfs: listSchema.default([]),
  hostname: nameSchema.optional(),
  container_name: nameSchema.optional(),
  links: z.array(z.string().regex(/^[\w.-]+(:[\w.-]+)?$/)).default([]),
  extra_hosts: extraHostsSchema.default([]),
  networks: createNameMapSchema(
    z.object({
      aliases: z.array(nameSchema).default([]),
      ...createRefusedFields(UNSUPPORTED, ["ipv4_address", "ipv6_address"]),
    }),
  ).default({}),
  network_mode: z
    .string()
    .regex(/^(|none|bridge|default|service:.+)$/, OPENS_HOST)
    .optional(),
  expose: z.array(portSchema).default([]),
  ports: z.array(portSchema).default([]),
  deploy: deploySchema.optional(),
  cpus: cpusSchema.optional(),
  mem_limit: sizeSchema.optional(),
  shm_size: sizeSchema.optional(),
  restart: scalarSchema.pipe(z.string().regex(/^(no|false|always|unless-stopped|on-failure(:\d+)?)$/)).optional(),
  tty: booleanSchema.optional(),
  stdin_open: booleanSchema.optional(),
  read_only: booleanSchema.optional(),
  cap_add: z.array(z.string().regex(DEFAULT_CAPABILITY_PATTERN, OPENS_HOST)).optional(),
  ipc: z.enum(["private", "shareable"], OPENS_HOST).optional(),
  security_opt: z.array(z.string().regex(/^no-new-privileges([:=]true)?$/, OPENS_HOST)).optional(),
  ...createRefusedFields(OPENS_HOST, [
    ...["privileged", "devices", "device_cgroup_rules", "pid", "uts", "userns_mode", "cgroup", "cgroup_parent"],
    ...["runtime", "volumes_from", "external_links", "use_api_socket", "provider"],
  ]),
  ...createRefusedFields(UNSUPPORTED, [
    ...["extends", "secrets", "configs", "sysctls", "cap_drop", "group_add", "gpus", "scale"],
    ...["dns", "dns_search", "dns_opt", "domainname", "mac_address", "post_start", "pre_stop"],
  ]),
  ...createIgnoredFields([
    ...["annotations", "attach", "cpu_shares", "develop", "init", "labels", "logging", "mem_reservation"],
    ...["memswap_limit", "pids_limit", "platform", "pull_policy", "stop_grace_period", "stop_signal", "ulimits"],
  ]),
});

const resourceFields = createRefusedFields(OPENS_HOST, ["external", "driver_opts"]);
const networkSchema = z.object({
  internal: booleanSchema.default(false),
  driver: z.literal("bridge", OPENS_HOST).optional(),
  ...resourceFields,
});

export const composeFileSchema = createTableSchema({
  services: createNameMapSchema(serviceSchema)
    .refine((services) => Object.keys(services).length <= MAX_SERVICES, `expected at most ${MAX_SERVICES} services`)
    .refine(
      (services) => Object.keys(services).every((name) => nameSchema.safeParse(name).success),
      "a name is invalid",
    )
    .default({}),
  volumes: createNameMapSchema(
    z.object({ driver: z.literal("local", OPENS_HOST).optional(), ...resourceFields }),
  ).default({}),
  networks: createNameMapSchema(networkSchema).default({}),
  ...createRefusedFields(UNSUPPORTED, ["include", "secrets", "configs"]),
  ...createIgnoredFields(["version", "name"]),
});

export type ComposeFile = z.infer<typeof composeFileSchema>;
export type ServiceConfig = z.infer<typeof serviceSchema>;

export function createDefaultService(): ServiceConfig {
  return serviceSchema.parse({});
}
