PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
SEEDS ?= 20000
FUZZ_SECONDS ?= 60

# Tests and benchmarks start many processes, and each would compile the whole package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test programs lint bench chaos simulate fuzz format schemas cluster-up cluster-down

demo: $(INSTALLED)
	$(BIN)/keystate demo

test:
	$(MAKE) --no-print-directory --jobs 2 programs lint
	$(BIN)/pytest --numprocesses 3 --dist loadfile -m "not chaos"

programs:
	$(PYTHON) -m scripts.install

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

cluster-up: $(INSTALLED)
	$(BIN)/python -m scripts.cluster up

cluster-down: $(INSTALLED)
	$(BIN)/python -m scripts.cluster down

bench: $(INSTALLED)
	$(BIN)/python -m scripts.install bench
	$(BIN)/python -m benchmarks

chaos: $(INSTALLED)
	$(BIN)/python -m scripts.install chaos
	$(BIN)/pip install --quiet --constraint constraints.txt huggingface-hub numpy onnxruntime tokenizers
	$(BIN)/pytest -m chaos
	$(BIN)/python -m tests.runtime.cluster.chaos

simulate: $(INSTALLED)
	$(BIN)/python -m tests.runtime.simulation --seeds $(SEEDS)

fuzz: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[fuzz]'
	mkdir -p .cache/fuzz
	for target in fuzz/*.py; do \
		$(BIN)/python $$target -max_total_time=$(FUZZ_SECONDS) -artifact_prefix=.cache/fuzz/ || exit 1; \
	done

schemas: $(INSTALLED)
	for script in message_schemas avro_schemas protobuf_code reference; do $(BIN)/python -m scripts.$$script || exit 1; done
	$(BIN)/python -m keystate.rules.json_schema > schemas/scope.schema.json

format: $(INSTALLED)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@
