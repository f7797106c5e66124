name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v6
        with:
          node-version: 26
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: make lint

  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # The tests start an engine and namespaces of their own, as root on Debian.
    container:
      image: node:26-bookworm
      # Under cgroup v2 an engine can limit its containers only from the host's hierarchy. The init reaps orphans.
      options: --privileged --cgroupns=host --init
      volumes:
        # An engine's data cannot live on the container's own overlay.
        - /tmp
    env:
      CI: "true"
    steps:
      - uses: actions/checkout@v5
      # For the whole system, since the tests have a home folder of their own.
      - run: git config --system --add safe.directory "$GITHUB_WORKSPACE"
      # Ubuntu 24.04 denies bubblewrap its namespaces, in a container too.
      - run: echo 0 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns
      - run: make test
      - run: make test-package
