#!/usr/bin/env bash
# Ensures that the named Debian packages are installed: as root it installs them, and otherwise it prints the command.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

is_installed() {
  case $1 in
    bubblewrap) command -v bwrap ;;
    busybox-static) command -v busybox && ! ldd "$(command -v busybox)" ;;
    containernetworking-plugins) test -x /usr/lib/cni/bridge ;;
    docker.io) command -v dockerd ;;
    iproute2) command -v ip ;;
    procps) command -v ps ;;
    # A bubblewrap sandbox sees the system's Python only.
    python3) test -x /usr/bin/python3 ;;
    python3-numpy) /usr/bin/python3 -c 'import numpy' ;;
    python3-websockets) /usr/bin/python3 -c 'import websockets' ;;
    time) test -x /usr/bin/time ;;
    python3-venv) /usr/bin/python3 -c 'import ensurepip' ;;
    *) command -v "$1" ;;
  esac >/dev/null 2>&1
}

missing=()
for package in "$@"; do is_installed "$package" || missing+=("$package"); done
((${#missing[@]} > 0)) || exit 0

if command -v apt-get >/dev/null; then
  install="apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends ${missing[*]}"
else
  echo "Install the equivalents of these Debian packages, then try again: ${missing[*]}" >&2
  exit 1
fi

if ((EUID != 0)); then
  printf "Missing: %s. Run this, then try again:\n  sudo sh -c '%s'\n" "${missing[*]}" "$install" >&2
  exit 1
fi
echo "Installing ${missing[*]}" >&2
sh -c "$install" >&2
