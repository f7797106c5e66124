import type {
  V1LabelSelector,
  V1NetworkPolicy,
  V1NetworkPolicyList,
  V1NetworkPolicySpec,
} from "@kubernetes/client-node";
import { toCanonicalJson } from "../../../../platform/digest.ts";
import { FORBIDDEN_RANGES } from "../../../network/addresses.ts";
import { hasApiStatus, type KubernetesApi } from "../api.ts";
import { MANAGED_BY_LABELS, NETWORK_LABEL } from "../manifest.ts";

/** The IPv6 global unicast range. */
const GLOBAL_UNICAST = "2000::/3";

const CLUSTER_DNS = {
  to: [
    {
      namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": "kube-system" } },
      podSelector: { matchLabels: { "k8s-app": "kube-dns" } },
    },
  ],
  ports: ["UDP", "TCP"].map((protocol) => ({ protocol, port: 53 })),
};

const INTERNET = {
  to: [
    { ipBlock: { cidr: "0.0.0.0/0", except: [...FORBIDDEN_RANGES.ipv4] } },
    { ipBlock: { cidr: GLOBAL_UNICAST, except: FORBIDDEN_RANGES.ipv6.filter((range) => /^[23]\w{3}:/.test(range)) } },
  ],
};

const RULES = {
  none: {},
  public: { egress: [INTERNET, CLUSTER_DNS] },
  open: { egress: [{}] },
  /** Allows ingress from every sandbox, so that only the sandbox's egress policy can block the connection. */
  canary: { ingress: [{ from: [{ podSelector: { matchLabels: MANAGED_BY_LABELS } }] }] },
};

export type PolicyName = keyof typeof RULES;

/** Returns a policy that denies all ingress and egress except what `RULES[name]` allows. */
export function buildNetworkPolicy(name: PolicyName): V1NetworkPolicy {
  const podSelector = { matchLabels: { ...MANAGED_BY_LABELS, [NETWORK_LABEL]: name } };
  return {
    apiVersion: "networking.k8s.io/v1",
    kind: "NetworkPolicy",
    metadata: { name: `proctor-${name}`, labels: MANAGED_BY_LABELS },
    // The client's types call `from` `_from`.
    spec: { podSelector, policyTypes: ["Ingress", "Egress"], ...RULES[name] } as V1NetworkPolicySpec,
  };
}

function matchesSelector(
  { matchLabels = {}, matchExpressions = [] }: V1LabelSelector,
  labels: Record<string, string>,
): boolean {
  const matchesExpression = ({ key, operator, values }: (typeof matchExpressions)[number]): boolean => {
    const found = key in labels && (values?.includes(labels[key] ?? "") ?? true);
    return found === (operator === "In" || operator === "Exists");
  };
  return (
    Object.entries(matchLabels).every(([key, value]) => labels[key] === value) &&
    matchExpressions.every(matchesExpression)
  );
}

/**
 * Creates the policy `name` if it is missing from the namespace. Policies are additive, so this returns the names of
 * those that allow more egress than the mode does for pods with the additional `labels`.
 */
export async function applyPolicy(
  api: KubernetesApi,
  name: PolicyName,
  labels: Record<string, string>,
): Promise<string[]> {
  const policy = buildNetworkPolicy(name);
  const { items } = await api.requestJson<V1NetworkPolicyList>("GET", "networkpolicies");
  if (!items.some(({ metadata }) => metadata?.name === policy.metadata?.name)) {
    await api
      .requestJson("POST", "networkpolicies", policy)
      .catch((error) => hasApiStatus(error, 409) || Promise.reject(error));
  }
  const podLabels = { ...labels, ...policy.spec?.podSelector?.matchLabels };
  const allowsExtraEgress = ({ podSelector = {}, policyTypes, egress }: Partial<V1NetworkPolicySpec> = {}): boolean =>
    matchesSelector(podSelector, podLabels) &&
    Boolean(policyTypes?.includes("Egress") && egress?.length) &&
    toCanonicalJson(egress) !== toCanonicalJson(policy.spec?.egress);
  return items.filter(({ spec }) => allowsExtraEgress(spec)).map(({ metadata }) => metadata?.name ?? "");
}
