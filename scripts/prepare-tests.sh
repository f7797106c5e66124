#!/usr/bin/env bash
# Installs what the tests need. As root that includes a Docker engine, and a base image that needs no registry.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/require.sh git bubblewrap python3 python3-numpy python3-websockets procps gcc chromium firefox-esr
((EUID == 0)) || exit 0
scripts/require.sh docker.io mmdebstrap iproute2 openssl curl

if [[ ! -s .cache/base.tar ]]; then
  echo "Building the tests' base image" >&2
  mkdir -p .cache
  # shellcheck disable=SC1091
  source /etc/os-release
  sources=/etc/apt/sources.list.d/$ID.sources
  [[ -f $sources ]] || sources=
  mmdebstrap --quiet --variant=essential --include=python3,python3-numpy,git,procps,ca-certificates \
    "$VERSION_CODENAME" .cache/base.partial.tar ${sources:+"$sources"}
  mv .cache/base.partial.tar .cache/base.tar
fi
