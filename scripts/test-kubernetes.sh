#!/usr/bin/env bash
# Starts a temporary cluster, runs the Kubernetes tests inside its network, and removes it. Arguments go to vitest.
set -euo pipefail
cd "$(dirname "$0")/.."

((EUID == 0)) || { echo "make test-kubernetes must run as root, which the cluster's kubelet needs." >&2; exit 1; }
scripts/require.sh containerd runc containernetworking-plugins busybox-static iproute2 iptables openssl
PATH=$PWD/.cache/kubernetes/bin:$PATH:/usr/sbin:/sbin

cluster_directory=$(mktemp -d /tmp/proctor-cluster-XXXXXX)
trap 'scripts/local-cluster.sh down "$cluster_directory"' EXIT
scripts/local-cluster.sh up "$cluster_directory" >/dev/null
# As sandbox-images/python does, which a cluster cannot build.
ln -s python3 "$cluster_directory/python"
tar -C "$cluster_directory" -cf "$cluster_directory/python.tar" --transform 'flags=r;s,^,usr/bin/,' python
scripts/local-cluster.sh import "$cluster_directory" docker.io/library/proctor-test-base:latest ".cache/base.tar,$cluster_directory/python.tar"
PROCTOR_TEST_CLUSTER=$cluster_directory scripts/local-cluster.sh run "$cluster_directory" npx vitest run --mode kubernetes "$@"
