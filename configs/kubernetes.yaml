# How sandboxes run on Kubernetes. `--kubernetes FILE` names a file of your own, with only the keys that you change.

# context: my-cluster # default: the kubeconfig's current one
# namespace: proctor-sandboxes # default: the context's

# Of each sandbox: cpu, memory and ephemeral-storage. --memory, and a task's own limits, come before `limits`.
requests: { cpu: 250m, memory: 512Mi }
limits: { memory: 16Gi }
gpu_resource: nvidia.com/gpu

node_selector: {}
tolerations: []
# runtime_class: nvidia
# priority_class: batch
labels: {}
annotations: {}

pull_secrets: []
pull_policy: IfNotPresent
images:
  # A static BusyBox, which runs beside each sandbox.
  relay: busybox:1.37-musl
  # These stand for the folders of sandbox-images/, which a cluster cannot build.
  python: python:3.15-slim-trixie
  # functions: registry.example.com/proctor-functions:1
# How long a pod may wait for room, counted while the run has no other sandbox.
schedule_timeout_seconds: 600
# How long the network plugin may take to put a new pod under its NetworkPolicy.
policy_timeout_seconds: 30
# The cluster ends a pod at this age, whatever has become of Proctor.
deadline_seconds: 86400
