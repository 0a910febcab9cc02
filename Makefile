PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo quick test lint clean

demo: .venv/.product
	$(BIN)/driftwatch demo

quick: .venv/.test
	$(BIN)/pytest --numprocesses auto --dist worksteal -m "not slow"

test: .venv/.test
	$(BIN)/pytest --numprocesses auto --dist worksteal

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

clean:
	rm -rf .venv build dist driftwatch-demo.html

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "driftwatch needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	$(BIN)/python -m compileall -q driftwatch
	touch $@

.venv/.test .venv/.lint: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	$(BIN)/python -m compileall -q driftwatch
	touch $@
