PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow lint

demo: .venv/installed
	mkdir -p demo
	$(BIN)/besovnet fit examples/nile.csv --target flow --seed 0 --out demo/nile.model --report demo/nile.html
	$(BIN)/besovnet predict demo/nile.model examples/nile.csv --out demo/nile-predictions.csv

test: .venv/installed-dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

test-slow: .venv/installed-dev
	$(BIN)/pytest -n auto --maxprocesses 4 -m slow

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ .venv/installed
