PYTHON ?= python3
BIN := .venv/bin
FLOORS := .venv-floors
TESTS ?= tests

# There is a worker on each core, so BLAS gets one thread. A worker that runs out of tests takes
# half of another's. Tests stay in their order, so those of one file mostly share their fixtures.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

# The tests start many processes, and without bytecode each would take three times as long to import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo compile test test-slow test-floors lint docs

demo: .venv/installed
	mkdir -p demo
	$(BIN)/besovnet fit examples/nile.csv --target flow --seed 0 --out demo/nile.model --report demo/nile.html
	$(BIN)/besovnet predict demo/nile.model examples/nile.csv --out demo/nile-predictions.csv

# Fill Numba's cache, so that the workers do not each compile the same code.
compile: .venv/installed-dev
	$(BIN)/python tests/compile_first.py

test: compile
	$(PYTEST)

test-slow: compile
	$(PYTEST) -m slow

# Install the lowest version of everything that pyproject.toml names, do the main job on both
# engines, and run the tests. What those libraries need in turn comes at its newest.
test-floors:
	$(PYTHON) -m venv --clear $(FLOORS)
	$(FLOORS)/bin/python -m pip install --quiet uv
	$(FLOORS)/bin/uv pip install --python $(FLOORS) --resolution lowest-direct --all-extras \
		--requirements pyproject.toml --editable .
	set -e; for engine in sparse dense; do \
		$(FLOORS)/bin/besovnet fit examples/nile.csv --target flow --engine $$engine --chains 2 \
			--draws 20 --out $(FLOORS)/nile.model --report $(FLOORS)/nile.html; \
		$(FLOORS)/bin/besovnet predict $(FLOORS)/nile.model examples/nile.csv --out $(FLOORS)/nile.csv; \
	done
	$(FLOORS)/bin/pytest $(TESTS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# A broken link or anchor fails the build.
docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# uv installs the development tools in seconds, where pip takes minutes.
.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python .venv --editable ".[dev]"
	touch $@ .venv/installed
