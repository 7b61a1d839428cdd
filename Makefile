PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test lint format cluster-up cluster-down

demo: $(INSTALLED)
	$(BIN)/keystate demo

test: lint
	$(BIN)/python -m scripts.install
	$(BIN)/pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

cluster-up: $(INSTALLED)
	$(BIN)/python -m scripts.cluster up

cluster-down: $(INSTALLED)
	$(BIN)/python -m scripts.cluster down

format: $(INSTALLED)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
