PYTHON ?= python3
UV_VERSION := 0.14.0
UV := .tidegate/uv/bin/uv
BIN := .venv/bin
INSTALLED := .venv/.installed

.DEFAULT_GOAL := help
.PHONY: help install demo dev test simulate lint lint-workflows bench hooks docs kind-up kind-down e2e
.PHONY: remove-samples minikube-up minikube-down e2e-production push-images plan deploy smoke drift backup restore restore-check retire

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-14s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

install: $(INSTALLED) ## Install the locked dependencies into .venv

demo: $(INSTALLED) ## Run the sample DAG on a private local stack, then stop it
	@$(BIN)/python -m tidegate.ops.sandbox demo

dev: $(INSTALLED) ## Keep the local stack up, with the Airflow UI
	@$(BIN)/python -m tidegate.ops.sandbox dev

test: $(INSTALLED) ## Run the tests that need no cluster
	$(BIN)/pytest --ignore tests/e2e --numprocesses auto --maxprocesses 4

simulate: $(INSTALLED) ## Run the simulation for long: [SCENARIOS=2000] [SEED=…] [SHRINK=1]
	SCENARIOS=$(or $(SCENARIOS),2000) $(BIN)/pytest tests/simulation/test_simulation.py --numprocesses auto --tb short

lint: $(INSTALLED) lint-workflows ## Check style, types, the direction of imports and the workflows
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-workflows: $(INSTALLED) ## Check .github/ with actionlint and zizmor
	$(BIN)/python -m tidegate.ops.sandbox actionlint
	$(BIN)/zizmor --quiet --offline --strict-collection .github

bench: $(INSTALLED) ## Time Tidegate beside dlt; ARGS=--help lists the cases
	UV_PROJECT_ENVIRONMENT=.tidegate/dlt $(UV) sync --quiet --locked --only-group bench
	UV_PROJECT_ENVIRONMENT=.tidegate/etl $(UV) sync --quiet --locked --no-dev --extra inbox --extra metrics --extra sources
	$(BIN)/python -m benchmarks $(ARGS)

hooks: $(INSTALLED) ## Run the quick checks before each commit
	$(BIN)/pre-commit install

docs: $(INSTALLED) ## Write docs/reference.md and schemas/ from the models
	$(BIN)/python -m tidegate.config.reference > docs/reference.md
	$(BIN)/python -m tidegate.config.schemas

remove-samples: $(INSTALLED) ## Take the samples out of the project, and keep them in examples/
	@$(BIN)/python -m tidegate.ops.samples

kind-up: $(INSTALLED) ## Bring up the platform on kind, or update it
	@$(BIN)/python -m tidegate.ops.cluster up kind

kind-down: $(INSTALLED) ## Remove the kind cluster and its state
	@$(BIN)/python -m tidegate.ops.cluster down kind

minikube-up: $(INSTALLED) ## Bring up the platform on minikube, or update it
	@$(BIN)/python -m tidegate.ops.cluster up minikube

minikube-down: $(INSTALLED) ## Remove the minikube cluster and its state
	@$(BIN)/python -m tidegate.ops.cluster down minikube

e2e: $(INSTALLED) ## Test the cluster that is up
	$(BIN)/pytest tests/e2e --ignore tests/e2e/production

e2e-production: $(INSTALLED) ## Rehearse production's deploys, rollback and restore inside that cluster
	$(BIN)/pytest tests/e2e/production --verbose --durations 0

push-images: ## Push both images and print their version: REGISTRY=… TAG=… [ONLY=linux/arm64 | JOIN=…]
plan: ## Print what Terraform would change: ENV=…
deploy: ## Deploy, test, and go back on failure: ENV=… [REGISTRY=…] [TAG=…]
smoke: ## Run one pipeline: ENV=…
drift: ## Fail if an environment differs from git: ENV=…
backup: ## Back up both databases now: ENV=…
restore: ## Restore one: ENV=… DATABASE=warehouse|airflow [BACKUP=…]
restore-check: ## Try the newest backup in scratch databases: ENV=…
retire: ## Remove a pipeline's data for good: ENV=… PIPELINE=… [YES=1]
push-images plan deploy smoke drift backup restore restore-check retire: $(INSTALLED)
	@$(BIN)/python -m tidegate.ops.cluster $@

$(UV):
	$(PYTHON) -m venv .tidegate/uv
	.tidegate/uv/bin/pip install --quiet uv==$(UV_VERSION)

$(INSTALLED): pyproject.toml uv.lock | $(UV)
	@[ "$$(uname -sm)" != "Darwin x86_64" ] || command -v cargo >/dev/null || { \
	  echo "Some libraries have no wheel for an Intel Mac, and need Rust to compile." >&2; \
	  echo "Run: xcode-select --install; brew install rust openssl@3" >&2; \
	  echo "On Apple silicon, use a terminal that does not run under Rosetta." >&2; exit 78; }
	$(UV) sync --quiet --locked --all-extras
	@touch $@
