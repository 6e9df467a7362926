PYTHON ?= python$(file <.python-version)
BIN := .venv/bin
PINS ?= constraints.txt
INSTALL := $(BIN)/pip install $(addprefix --constraint ,$(PINS)) --editable

MAKEFLAGS += --jobs=2

.PHONY: demo test pytest test-cluster lint system

demo: .venv/.base
	@sh scripts/system-packages demo
	$(BIN)/labd demo

test: lint pytest

# The tests start hundreds of processes on few cores: none should compile labd afresh, or spin while it waits.
pytest: system .venv/.dev
	@$(BIN)/python -c 'import DTLSSocket' 2>/dev/null || ! command -v autoconf >/dev/null \
		|| $(BIN)/pip install --quiet "$$(grep -o 'DTLSSocket==[0-9.]*' pyproject.toml)"
	@$(BIN)/python -m compileall -q labd drivers migrations
	OMP_WAIT_POLICY=PASSIVE OPENBLAS_NUM_THREADS=1 \
		$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

# Two rigs, Postgres and a real S3 server, each killed in turn. WEED names SeaweedFS's program, if it is not on PATH.
test-cluster: system .venv/.dev
	$(BIN)/python -m benchmarks.cluster_outage $(if $(WEED),--weed $(WEED)) $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

system:
	@sh scripts/system-packages test

$(BIN)/python:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade pip

.venv/.base: pyproject.toml $(PINS) | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.dev: pyproject.toml $(PINS) | $(BIN)/python
	$(INSTALL) '.[dev]'
	touch $@ .venv/.base
