SHELL := bash
PROCTOR := node dist/cli/main.js
SOURCES := $(shell find orchestrator agents \( -name '*.ts' -o -name '*.tsx' -o -name '*.css' \) -not -name '*.test.ts')
PYTHON = python$(shell cat .python-version)
PYTHON_TOOLS := .cache/python-tools/bin
BENCH ?= ml-bench

# `--flag "$VARIABLE"` when the variable is set. The shell reads its value from the environment, so it stays one word.
flag = $(if $(value $(2)),$(1) "$$$(2)")
export BENCH

.PHONY: help check-node build docs demo infer job summarize analyze view test test-agents test-kubernetes test-package test-llama lint bench conformance soak

help:
	@echo "make demo                  the whole pipeline on five small tasks, with no key, engine or dataset"
	@echo "make infer MODEL= SPLIT=   run a model; also AGENT LIMIT WORKERS DATASET GPUS NETWORK IMAGE BASE_URL"
	@echo "                           TEMPERATURE TOP_P MAX_TOKENS NUM_SAMPLES BENCH EVAL_ONLY MAX_COST DRY_RUN ARGS"
	@echo "make job FILE=             run a matrix of models and benchmarks; also MAX_COST DRY_RUN WORKERS ARGS"
	@echo "make summarize [RUN=]      the scores of a run (default: the latest)"
	@echo "make analyze [RUN=] [MODEL=]   why instances failed"
	@echo "make view [RUN=]           browse the runs in a web page"
	@echo "make docs                  regenerate the reference pages and the job schema"
	@echo "make test | test-agents | test-kubernetes | test-package | test-llama GGUF= | lint | bench | conformance | soak"

check-node:
	@version=$$(node --version 2>/dev/null); [[ $$version =~ ^v([0-9]+) ]] && ((BASH_REMATCH[1] >= 26)) || \
		{ echo "Proctor needs Node.js 26 or newer (found $${version:-none}): https://nodejs.org" >&2; exit 1; }

node_modules/.installed: package.json package-lock.json | check-node
	@echo "Installing Proctor's dependencies with npm, once" >&2
	@npm ci --ignore-scripts --include=dev --no-audit --no-fund >&2
	@touch $@

dist/.built: node_modules/.installed tsconfig.json scripts/bundle.js scripts/bundle-page.js $(SOURCES)
	@echo "Building Proctor" >&2
	@npm run --silent build >&2
	@touch $@

build: dist/.built

docs: node_modules/.installed
	@node scripts/docs/main.ts

demo: build
	@scripts/require.sh git
	@# Someone who has Docker, and may not install packages, can do without bubblewrap.
	@[[ $$(uname) != Linux ]] || { ((EUID != 0)) && docker version &>/dev/null; } || scripts/require.sh bubblewrap python3
	@$(PROCTOR) run ml-bench --split demo --model demo --note "$$(date +%Y%m%d-%H%M%S)" $(ARGS)

DRY_FLAG = $(if $(filter-out 0 no false,$(value DRY_RUN)),--dry-run)
MONEY_FLAGS = $(call flag,--max-cost,MAX_COST) $(DRY_FLAG)
RUN_FLAGS = $(call flag,--model,MODEL) $(call flag,--agent,AGENT) $(call flag,--base-url,BASE_URL) \
	$(call flag,--temperature,TEMPERATURE) $(call flag,--top-p,TOP_P) $(call flag,--max-tokens,MAX_TOKENS) \
	$(call flag,--samples,NUM_SAMPLES) $(MONEY_FLAGS)
SHARED_FLAGS = $(call flag,--split,SPLIT) $(call flag,--dataset,DATASET) $(call flag,--limit,LIMIT) \
	$(call flag,--workers,WORKERS) $(call flag,--gpus,GPUS) $(call flag,--network,NETWORK) $(call flag,--image,IMAGE)

infer: build
	@$(PROCTOR) $(if $(value EVAL_ONLY),score "$$BENCH" "$$EVAL_ONLY" $(DRY_FLAG),run "$$BENCH" $(RUN_FLAGS)) $(SHARED_FLAGS) $(ARGS)

job: build
	@[[ -n $$FILE ]] || { echo "make job needs FILE=PATH, such as examples/jobs/experiment.yaml." >&2; exit 2; }
	@$(PROCTOR) job "$$FILE" $(MONEY_FLAGS) $(call flag,--workers,WORKERS) $(ARGS)

summarize: build
	@$(PROCTOR) summarize $(call flag,,RUN) $(ARGS)

analyze: build
	@$(PROCTOR) analyze $(call flag,,RUN) $(call flag,--model,MODEL) $(call flag,--base-url,BASE_URL) $(MONEY_FLAGS) $(ARGS)

view: build
	@$(PROCTOR) view $(call flag,,RUN) $(ARGS)

test: build
	@scripts/prepare-tests.sh
	@npx vitest run $(ARGS)

test-kubernetes: build .cache/kubernetes/.installed
	@scripts/prepare-tests.sh
	@scripts/test-kubernetes.sh $(ARGS)

test-agents: build
	@scripts/prepare-tests.sh
	@scripts/require.sh bzip2
	@npx vitest run --mode agents $(ARGS)

test-package: node_modules/.installed
	@scripts/require.sh git bubblewrap python3
	@npx vitest run --mode package $(ARGS)

test-llama: build .cache/llama/.installed
	@[[ -f $$GGUF ]] || { echo "make test-llama needs GGUF=FILE: a small chat model, such as SmolLM2-135M-Instruct." >&2; exit 1; }
	@scripts/require.sh git bubblewrap python3
	@npx vitest run --mode llama $(ARGS)

conformance: build .cache/conda/.installed .cache/swe-bench/.installed
	@scripts/prepare-tests.sh
	@npx vitest run --mode conformance $(ARGS)

soak: build
	@((EUID == 0)) || { echo "make soak starts a private Docker engine, which only root can." >&2; exit 1; }
	@scripts/prepare-tests.sh
	@PROCTOR_SOAK_INSTANCES="$${LIMIT:-1000}" PROCTOR_SOAK_SEED="$$SEED" npx vitest run tests/faults.test.ts $(ARGS)

bench: build .cache/peers/.installed .cache/swe-bench/.installed
	@scripts/prepare-tests.sh
	@scripts/require.sh time tmux
	@node bench/main.ts $(ARGS)

lint: node_modules/.installed .cache/python-tools/.installed
	npx biome ci --error-on-warnings .
	npx tsc --noEmit
	npx tsc -p orchestrator/viewer/page
	npx tsc -p tests/support/api-mocks
	npx knip --no-progress
	$(PYTHON_TOOLS)/ruff check .
	$(PYTHON_TOOLS)/ruff format --check .
	$(PYTHON_TOOLS)/mypy

define install-requirements
@echo "Installing $< in $(@D)" >&2
@$(1) -m venv --clear $(@D)
@$(@D)/bin/pip install --quiet --disable-pip-version-check -r $<
@touch $@
endef

.cache/python-tools/.installed: scripts/requirements.txt .python-version
	@$(PYTHON) --version &>/dev/null || { echo "make lint needs $(PYTHON): https://www.python.org/downloads" >&2; exit 1; }
	$(call install-requirements,$(PYTHON))

# The peers run on the system's Python, as Proctor's bubblewrap sandboxes do, so both grade with the same interpreter.
.cache/peers/.installed: bench/requirements.txt
.cache/swe-bench/.installed: tests/swe-bench/requirements.txt
.cache/peers/.installed .cache/swe-bench/.installed:
	@scripts/require.sh python3 python3-venv
	$(call install-requirements,/usr/bin/python3)

# Harbor needs a newer Python than the other peers, and Docker Compose. The suites that time it ask for this target.
.cache/harbor/.installed:
	@command -v micromamba >/dev/null || { echo "Timing Harbor needs micromamba." >&2; exit 1; }
	@micromamba create --yes --quiet --prefix "$(abspath $(@D))" -c conda-forge python=3.13 pip docker-cli docker-compose
	@$(@D)/bin/pip install --quiet harbor==0.26.0
	@touch $@

# Conda with CPU PyTorch, under the name that ML-Bench's image gives repository 9's environment.
.cache/conda/.installed:
	@command -v micromamba >/dev/null || { echo "make conformance needs micromamba." >&2; exit 1; }
	@echo "Installing conda and PyTorch in $(@D)" >&2
	@micromamba create --yes --quiet --prefix "$(abspath $(@D))" -c conda-forge conda
	@micromamba create --yes --quiet --prefix "$(abspath $(@D))/envs/EAP_DS" -c conda-forge \
		python=3.11 pytorch-cpu torchvision timm
	@touch $@

.cache/llama/.installed:
	@command -v micromamba >/dev/null || { echo "make test-llama needs micromamba." >&2; exit 1; }
	@echo "Installing llama.cpp in $(@D)" >&2
	@rm -rf $(@D)
	@micromamba create --yes --quiet --prefix "$(abspath $(@D))" -c conda-forge "llama.cpp=*=cpu*"
	@touch $@

.cache/kubernetes/.installed:
	@command -v micromamba >/dev/null || { echo "make test-kubernetes needs micromamba." >&2; exit 1; }
	@echo "Installing Kubernetes in $(@D)" >&2
	@rm -rf $(@D)
	@micromamba create --yes --quiet --prefix "$(abspath $(@D))" -c conda-forge \
		kubernetes-server=1.34 kubernetes-node=1.34 kubernetes-client=1.34 etcd
	@touch $@
