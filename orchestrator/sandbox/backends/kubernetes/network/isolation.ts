import { HaltError } from "../../../../platform/errors.ts";
import type { SandboxSpec } from "../../../backend.ts";
import { quote } from "../../../shell/quote.ts";
import { hasApiStatus } from "../api.ts";
import {
  buildPodManifest,
  createMinimalSpec,
  generatePodName,
  type NetworkIsolation,
  NODE_ADDRESS_VARIABLE,
} from "../manifest.ts";
import { Pod, PREFLIGHT_FATAL_EXIT_CODE } from "../pod.ts";
import type { PodManager } from "../pods.ts";
import { applyPolicy, type PolicyName } from "./policies.ts";

const CANARY_PORT = 8080;
const KUBELET_PORT = 10250;
const CANARY_TIMEOUT_SECONDS = 60;

/** Disables every interface except loopback, independently of the cluster's network plugin. */
const INTERFACES_DOWN_ISOLATION: NetworkIsolation = {
  label: "none",
  netAdmin: true,
  preflightScript: `for link in $(awk -F: 'NF > 1 && $1 !~ /^ *lo$/ { print $1 }' /proc/net/dev); do
  ip link set "$link" down; ip address flush dev "$link"
done
[ "$(ip -o link | grep -c '[<,]UP[,>]')" = 1 ]`,
};

/**
 * Returns a script that waits until `endpoint` (a host and a port) accepts a connection or, if `expectReachable` is false, until three
 * consecutive attempts fail.
 */
function buildConnectionCheck(
  endpoint: string,
  expectReachable: boolean,
  seconds: number,
  failureMessage: string,
): string {
  return `reaches() { nc -w 1 ${endpoint} -e true 2>/dev/null; }
end=$(($(date +%s) + ${seconds}))
${expectReachable ? "until" : "while"} reaches || reaches || reaches; do
  [ "$(date +%s)" -lt $end ] || { printf '%s' ${quote(failureMessage)} >&2; exit ${PREFLIGHT_FATAL_EXIT_CODE}; }
  sleep 0.25
done`;
}

function getCanaryEndpoint({ state }: Pod): string {
  return `${state.status?.podIP} ${CANARY_PORT}`;
}

/**
 * Starts pods only if their network mode is enforced. A cluster accepts a NetworkPolicy even if it does not enforce it,
 * so a pod that depends on one runs nothing until connections to a canary pod and to its own node have failed.
 */
export class NetworkEnforcer {
  readonly #pods: PodManager;
  readonly #cachedResults = new Map<string, Promise<unknown>>();

  constructor(pods: PodManager) {
    this.#pods = pods;
  }

  /** Throws `HaltError` when the cluster cannot enforce the mode. */
  async startPod(spec: SandboxSpec, script: string): Promise<Pod> {
    const mode: PolicyName = spec.network;
    const permissivePolicies = await this.#ensurePolicy(mode);
    if (mode === "open") return Pod.startPod(this.#pods, spec, { label: mode }, script);
    if (mode === "none" && (await this.#canDisableInterfaces(spec)))
      return Pod.startPod(this.#pods, spec, INTERFACES_DOWN_ISOLATION, script);
    const formatEnforcementError = (cause: string): string =>
      `This cluster cannot enforce --network ${mode}: ${cause}.\n` +
      (mode === "none" ? "Use a namespace whose pods may have NET_ADMIN, or pass" : "Pass --network none, or") +
      " --network open, which lets the model's code reach the cluster's network too.";
    if (permissivePolicies.length > 0)
      throw new HaltError(
        formatEnforcementError(`the NetworkPolicy ${permissivePolicies.join(", ")} allows more`),
        "input",
      );
    const canary = await this.#memoizeResult("canary", () => this.#startCanary(spec, formatEnforcementError));
    const buildBlockCheck = (endpoint: string, cause: string): string =>
      buildConnectionCheck(endpoint, false, this.#pods.settings.policy_timeout_seconds, formatEnforcementError(cause));
    const preflightScript = [
      buildBlockCheck(getCanaryEndpoint(canary), "its network plugin ignores NetworkPolicy"),
      buildBlockCheck(`"$${NODE_ADDRESS_VARIABLE}" ${KUBELET_PORT}`, "its NetworkPolicy lets a pod reach its own node"),
    ].join("\n");
    const pod = await Pod.startPod(this.#pods, spec, { label: mode, preflightScript }, script);
    if (canary.connected) return pod;
    await pod.destroySandbox();
    throw new Error("The pod that tests the NetworkPolicy has ended.");
  }

  /** Caches the result under `key`. Rejections are not cached. */
  #memoizeResult<T>(key: string, computeResult: () => Promise<T>): Promise<T> {
    const result = (this.#cachedResults.get(key) as Promise<T> | undefined) ?? computeResult();
    this.#cachedResults.set(key, result);
    result.catch(() => this.#cachedResults.delete(key));
    return result;
  }

  #ensurePolicy(name: PolicyName): Promise<string[]> {
    const { api, settings } = this.#pods;
    return this.#memoizeResult(`policy ${name}`, () => applyPolicy(api, name, settings.labels)).catch((error) => {
      throw hasApiStatus(error, 403, 404)
        ? new HaltError(`Cannot apply a NetworkPolicy: ${error.message}`, "input")
        : error;
    });
  }

  /** Whether admission control allows NET_ADMIN. The Pod Security baseline level, for example, forbids it. */
  #canDisableInterfaces(spec: SandboxSpec): Promise<boolean> {
    const { api, settings } = this.#pods;
    return this.#memoizeResult("unplug", () =>
      api
        .requestJson(
          "POST",
          "pods?dryRun=All",
          buildPodManifest(generatePodName(), spec, INTERFACES_DOWN_ISOLATION, settings),
        )
        .then(
          () => true,
          // Quotas are checked only after all other admission checks have passed.
          (error) =>
            hasApiStatus(error, 400, 403, 422) ? /exceeded quota/.test(error.message) : Promise.reject(error),
        ),
    );
  }

  /**
   * Starts the canary and verifies that an unrestricted pod can reach it; otherwise a failed connection would prove
   * nothing.
   */
  async #startCanary({ image }: SandboxSpec, formatEnforcementError: (cause: string) => string): Promise<Pod> {
    await Promise.all([this.#ensurePolicy("canary"), this.#ensurePolicy("open")]);
    const spec = createMinimalSpec(image, "open");
    const serverCommand = `httpd -p ${CANARY_PORT} -h /dev/shm 3>&-`;
    const canary = await Pod.startPod(
      this.#pods,
      spec,
      { label: "canary", preflightScript: serverCommand },
      "exec cat",
    );
    try {
      const unreachableMessage = formatEnforcementError(
        "its pods cannot reach one another, so its NetworkPolicy cannot be tested",
      );
      const preflightScript = buildConnectionCheck(
        getCanaryEndpoint(canary),
        true,
        CANARY_TIMEOUT_SECONDS,
        unreachableMessage,
      );
      await (await Pod.startPod(this.#pods, spec, { label: "open", preflightScript }, "exec cat")).destroySandbox();
    } catch (error) {
      await canary.destroySandbox();
      throw error;
    }
    canary.unrefStreams();
    canary.stdout.resume().once("close", () => {
      this.#cachedResults.delete("canary");
      void canary.destroySandbox();
    });
    return canary;
  }
}
