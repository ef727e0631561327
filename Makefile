PYTHON ?= python$(shell cat .python-version)
CHANNEL ?= clean
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint accuracy

demo: .venv/installed
	$(BIN)/streamguard scan examples/genuine.flac examples/synthetic.flac

test: .venv/installed-dev
	$(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy --strict

accuracy: .venv/installed
	$(if $(CORPUS),,$(error give the development set's folder, as in make accuracy CORPUS=dev))
	$(BIN)/python benchmarks/accuracy.py $(CHANNEL) $(CORPUS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch $@
