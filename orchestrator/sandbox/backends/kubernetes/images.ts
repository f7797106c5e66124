import { basename, dirname } from "node:path";
import { text } from "node:stream/consumers";
import { getErrorMessage, InputError } from "../../../platform/errors.ts";
import { resolvePackagePath } from "../../../platform/package.ts";
import { IMAGE_ID_PATTERN, type Image, type ImageSource } from "../../backend.ts";
import { buildPodManifest, createMinimalSpec, generatePodName } from "./manifest.ts";
import { Pod } from "./pod.ts";
import type { PodManager } from "./pods.ts";
import type { KubernetesSettings } from "./settings.ts";
import { getContainerStatus } from "./status.ts";

const DESCRIBE_IMAGE_SCRIPT = `printf '%s\\0' "$(id -u)" "$(id -g)" "$PWD"; exec cat /proc/self/environ`;
const PROBE_SECONDS = 1800;
/** Matches variables set by the cluster or the shell, not by the image. */
const RUNTIME_VARIABLE_PATTERN = /^(HOME|HOSTNAME|KUBERNETES_.*|NVIDIA_VISIBLE_DEVICES|PWD|SHLVL|_)=/;

function resolveImageName(source: ImageSource, { images }: KubernetesSettings): string {
  if ("name" in source) {
    if (IMAGE_ID_PATTERN.test(source.name))
      throw new InputError(`A cluster cannot pull the image ${source.name} by its id alone.`);
    return source.name;
  }
  const directory = source.buildDirectory;
  const key =
    dirname(directory) === resolvePackagePath("sandbox-images") && !source.buildArguments
      ? (basename(directory) as keyof typeof images)
      : undefined;
  const name = key && images[key];
  if (name) return name;
  const buildFlags = Object.entries(source.buildArguments ?? {}).map((entry) => `--build-arg ${entry.join("=")} `);
  const setting = key ? `images.${key} in the --kubernetes file` : "the task's docker_image";
  throw new InputError(
    `Kubernetes runs only images that it can pull, and cannot build ${directory}. Push it:\n` +
      `  docker build ${buildFlags.join("")}-t REGISTRY/NAME ${directory} && docker push REGISTRY/NAME\n` +
      `Then name it with --image${source.buildArguments ? "" : `, or as ${setting}`}.`,
  );
}

/** Returns `repository@digest` if the node pulled the image under that repository name; otherwise only the digest. */
function normalizeImageId(name: string, reported: string): string {
  const repository = name.replace(/(:[^/@]+)?(@.*)?$/, "");
  const [reportedName = "", digest] = reported.replace(/^.*:\/\//, "").split("@");
  return digest && `/${reportedName}`.endsWith(`/${repository}`) ? `${repository}@${digest}` : (digest ?? reportedName);
}

/**
 * The Kubernetes API does not expose an image's entrypoint. This starts the entrypoint on a node that has the image,
 * blocks it in the dynamic loader by preloading stdin, and reads its command line.
 */
async function detectEntrypoint(
  pods: PodManager,
  image: Image,
  nodeName: string | undefined,
): Promise<string[] | undefined> {
  const name = generatePodName();
  const manifest = buildPodManifest(name, createMinimalSpec(image, "none"), { label: "none" }, pods.settings);
  const args = ["sleep", `${PROBE_SECONDS}`];
  const [container] = manifest.spec?.containers ?? [];
  const env = [...(container?.env ?? []), { name: "LD_PRELOAD", value: "/dev/stdin" }];
  Object.assign(container ?? {}, { command: undefined, args, env });
  const nodeSelectorTerm = { matchFields: [{ key: "metadata.name", operator: "In", values: [nodeName] }] };
  const nodeAffinity = {
    preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, preference: nodeSelectorTerm }],
  };
  Object.assign(manifest.spec ?? {}, { affinity: { nodeAffinity }, activeDeadlineSeconds: PROBE_SECONDS });
  try {
    await pods.startPod(manifest);
    const reader = await pods.executeProcess(name, "sandbox", ["cat", "/proc/1/cmdline"]);
    const [line] = await Promise.all([text(reader.stdout), text(reader.stderr)]);
    if (!line.endsWith(`${args.join("\0")}\0`)) throw new Error("it is a static program");
    const words = line.split("\0").slice(0, -args.length - 1);
    return words.length > 0 ? words : undefined;
  } catch (error) {
    throw new Error(`Cannot read the entry point of ${image.name} on Kubernetes: ${getErrorMessage(error)}`);
  } finally {
    await pods.removePod(name);
  }
}

/** Pulls the image on a node and reads its configuration from a running pod. Throws `InputError`. */
export async function inspectImage(pods: PodManager, source: ImageSource, withEntrypoint: boolean): Promise<Image> {
  const name = resolveImageName(source, pods.settings);
  const spec = createMinimalSpec({ name, id: "", env: {}, user: "" }, "none");
  try {
    const pod = await Pod.startPod(pods, spec, { label: "none" }, DESCRIBE_IMAGE_SCRIPT);
    try {
      const [stdoutText, stderrText] = await Promise.all([text(pod.stdout), text(pod.stderr)]);
      const [uid, gid, workdir, ...variables] = stdoutText.split("\0");
      if (!uid || variables.length < 2) throw new Error(`The image ${name} needs bash and coreutils. ${stderrText}`);
      const pairs = variables
        .filter((entry) => entry && !RUNTIME_VARIABLE_PATTERN.test(entry))
        .map((entry) => entry.split(/=(.*)/s, 2));
      const id = normalizeImageId(name, getContainerStatus(pod.state)?.imageID ?? "");
      const image = { name, id, env: Object.fromEntries(pairs), user: uid === "0" ? "" : `${uid}:${gid}`, workdir };
      if (!withEntrypoint) return image;
      await pod.destroySandbox();
      return { ...image, entrypoint: await detectEntrypoint(pods, image, pod.state.spec?.nodeName) };
    } finally {
      await pod.destroySandbox();
    }
  } catch (error) {
    pods.signal.throwIfAborted();
    throw new InputError(getErrorMessage(error).trim());
  }
}
