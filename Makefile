PYTHON ?= python3
BIN := .venv/bin
MINUTES ?= 10

.PHONY: demo test test-long platforms bench fuzz lint

# make demo [SCAN=file]
demo: .venv/installed
	$(BIN)/python examples/demo.py $(if $(SCAN),"$(SCAN)")

# make test [ARGS="tests/runtime -x"]
test: .venv/installed-dev
	$(BIN)/python -m pytest -n auto --dist worksteal -m "not long" $(ARGS)

test-long: .venv/installed-dev
	$(BIN)/python -m pytest -n auto --dist worksteal -m long $(ARGS)

# make platforms [ARGS="windows --programs 1000"]. It needs Wine, QEMU and micromamba: see docs/platforms.md.
platforms: .venv/installed-dev
	$(BIN)/python -m tests.platforms run $(ARGS)

# Start-up is timed with bytecode in place, as pip leaves it for us and for the peers.
bench: .venv/installed-bench
	$(BIN)/python -m compileall -q hybrid ir codegen
	$(BIN)/python -m benchmarks $(ARGS)

# make fuzz [MINUTES=60] [ARGS="--seed 1"]
fuzz: .venv/installed-dev
	HYBRID_CACHE_DIR="$(CURDIR)/.venv/fuzz-cache" $(BIN)/python -m tests.fuzz --minutes $(MINUTES) $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

# The stem names an extra in pyproject.toml.
.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[$*]"
	touch $@ .venv/installed
