import { existsSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { parseEnv } from "node:util";
import { z } from "zod";
import { validateValue } from "../../../input/schema.ts";
import { readText } from "../../../input/text.ts";
import { readYaml } from "../../../input/yaml.ts";
import { InputError } from "../../../platform/errors.ts";
import type { ImageSource } from "../../../sandbox/backend.ts";
import type { EnvironmentConfig } from "../config.ts";
import { type AllowedVariables, expandVariables } from "../variables.ts";
import { ComposeVariables } from "./interpolation.ts";
import { HOST_LOGS_DIRECTORY, resolveProjectPath } from "./mounts.ts";
import { type ComposeFile, composeFileSchema, type ServiceConfig } from "./schema.ts";

export const COMPOSE_FILE = "docker-compose.yaml";
/** The value of `${MAIN_IMAGE_NAME}`. */
export const MAIN_IMAGE_NAME = "proctor-main";
const LOG_VARIABLE_DIRECTORIES = { VERIFIER_LOGS: "verifier", AGENT_LOGS: "agent", ARTIFACTS: "artifacts" };

/** The variables that Harbor defines for Compose files. */
function getBuiltInVariables(directory: string, config: EnvironmentConfig): Record<string, string> {
  const logVariables = Object.entries(LOG_VARIABLE_DIRECTORIES).flatMap(([name, path]) => [
    [`ENV_${name}_PATH`, `/logs/${path}`],
    [`HOST_${name}_PATH`, `${HOST_LOGS_DIRECTORY}/logs/${path}`],
  ]);
  return {
    ...Object.fromEntries(logVariables),
    CONTEXT_DIR: resolve(directory),
    MAIN_IMAGE_NAME,
    PREBUILT_IMAGE_NAME: config.docker_image ?? "",
    CPUS: `${config.cpus ?? ""}`,
    MEMORY: config.memory_mb ? `${config.memory_mb}M` : "",
  };
}

/** Reads a Compose file, and the files and variables to which it refers. Every method throws `InputError`. */
export class ComposeDirectory {
  readonly #path: string;
  readonly #config: EnvironmentConfig;
  #variables = new ComposeVariables({}, new Map(), {});

  constructor(path: string, config: EnvironmentConfig) {
    this.#path = path;
    this.#config = config;
  }

  /** Returns the document of the Compose file, which `parseDocument` validates. */
  readDocument(): Promise<unknown> {
    resolveProjectPath(this.#path, COMPOSE_FILE, COMPOSE_FILE);
    return readYaml(join(this.#path, COMPOSE_FILE), z.unknown());
  }

  async parseDocument(document: unknown, allowed: AllowedVariables): Promise<ComposeFile> {
    // `harbor task migrate` writes `TEST_DIR=${TEST_DIR}` into every Compose file.
    const defaults = { TEST_DIR: "/tests", ...(await this.#readEnvFile(".env", false, ".env")) };
    this.#variables = new ComposeVariables(defaults, allowed, {
      ...expandVariables("environment.env", this.#config.env, allowed),
      ...getBuiltInVariables(this.#path, this.#config),
    });
    const result = validateValue(composeFileSchema, this.#variables.interpolateValue(document ?? {}));
    if ("problem" in result) throw new InputError(result.problem);
    return result.value;
  }

  async readEnvironment(name: string, { env_file, environment }: ServiceConfig): Promise<Record<string, string>> {
    const env = {};
    for (const { path, required } of env_file)
      Object.assign(env, await this.#readEnvFile(path, required, `services.${name}.env_file`));
    return { ...env, ...this.#fillVariables(environment, `services.${name}.environment`) };
  }

  getBuildSource(name: string, { build }: ServiceConfig): ImageSource | undefined {
    if (!build) return undefined;
    const keyPath = `services.${name}.build`;
    const buildDirectory = resolveProjectPath(this.#path, build.context, keyPath);
    const dockerfile = resolve(this.#path, build.context, build.dockerfile ?? "Dockerfile");
    const realDockerfile = resolveProjectPath(this.#path, dockerfile, keyPath);
    if (!existsSync(realDockerfile))
      throw new InputError(`"${keyPath}": ${relative(this.#path, dockerfile)} does not exist.`);
    const pathInContext = relative(buildDirectory, realDockerfile);
    if (pathInContext.startsWith("../"))
      throw new InputError(`"${keyPath}.dockerfile": Proctor requires it to be within the build context.`);
    return {
      buildDirectory,
      dockerfile: pathInContext === "Dockerfile" ? undefined : pathInContext,
      target: build.target,
      buildArguments: this.#fillVariables(build.args, `${keyPath}.args`),
      timeoutMs: this.#config.build_timeout_sec * 1000,
    };
  }

  /** A name without a value takes the value of the variable of that name, and is dropped if that is not set. */
  #fillVariables(table: Record<string, string | null>, keyPath: string): Record<string, string> {
    const entries = Object.entries(table).map(([name, value]) => [
      name,
      value ?? this.#variables.getValue(name, keyPath),
    ]);
    return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
  }

  async #readEnvFile(path: string, isRequired: boolean, keyPath: string): Promise<NodeJS.Dict<string>> {
    const file = resolveProjectPath(this.#path, path, keyPath);
    return isRequired || existsSync(file) ? parseEnv(await readText(file)) : {};
  }
}
