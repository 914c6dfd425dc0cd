PYTHON ?= python3
# More than the cores of a small machine, because the tests often wait. JOBS=0 runs them one at a time.
JOBS ?= 5
BIN := .venv/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: install dev test test-browser test-tools chaos bench test-deployment lint format schema constraints

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@echo "Installing into .venv, with what the tests need (a minute or two the first time)"
	$(PYTHON) -m venv .venv
	$(PIP_INSTALL) '.[local,dev]'
	@touch $@ .venv/installed-local

# Only what `dev` needs. Python compiles the few modules that are used as it imports them.
# The pip that comes with Python 3.11 takes over twice as long as a current one.
.venv/installed-local: pyproject.toml constraints.txt
	@echo "Installing into .venv"
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(PIP_INSTALL) '.[local]' --no-compile
	@touch $@

dev: .venv/installed-local
	@exec $(BIN)/autonomous dev

# GOGC has the tests' Temporal servers collect garbage less often.
test: install
	GOGC=300 $(BIN)/pytest --numprocesses $(JOBS) --dist loadfile --no-loadscope-reorder

node_modules/.package-lock.json: package.json package-lock.json
	npm ci --ignore-scripts

# Needs chromium, node and npm on PATH.
test-browser: install node_modules/.package-lock.json
	$(BIN)/pytest tests/browser

# Tool servers that others wrote. Needs git, node and npm on PATH.
test-tools: install node_modules/.package-lock.json
	$(BIN)/pytest tests/tools

# The elections and the held journal need mongod on PATH.
chaos: install
	$(BIN)/pytest tests/faults --chaos-seeds 20
	$(BIN)/pytest tests/faults/replica_set.py tests/faults/standalone.py

# `features` needs chromium on PATH. For some of them, or other sizes: make bench ARGS="herd --tasks 200"
bench: install
	$(BIN)/python -m benchmarks $(ARGS)

# Needs helm, docker-compose and promtool on PATH.
test-deployment: install
	$(BIN)/pytest tests/deployment

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

schema: install
	$(BIN)/python -m app.ops.manifests > docs/tasks.schema.json

# Pins for every platform at once. Needs uv.
constraints:
	uv pip compile --quiet --universal --all-extras --python-version 3.11 --no-header --no-annotate \
		--output-file constraints.txt pyproject.toml
