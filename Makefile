PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test quick lint crash fuzz bench

demo: $(INSTALLED)
	$(BIN)/ab-exporter demo

test: $(INSTALLED)
	$(BIN)/pytest

quick: $(INSTALLED)
	$(BIN)/pytest -m 'not slow'

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict exporter
	$(BIN)/lint-imports --no-cache

crash: $(INSTALLED)
	CRASH_KILLS=200 $(BIN)/pytest tests/end_to_end/test_crash.py

fuzz: $(INSTALLED)
	$(BIN)/pip install --quiet atheris
	$(BIN)/python -m tests.sources.agent_sdk.fuzz -max_total_time=600 -timeout=5
	$(BIN)/python -m tests.sources.traces.fuzz -max_total_time=600 -timeout=5

bench: $(INSTALLED)
	$(BIN)/pip install --quiet duckdb psutil
	$(BIN)/python -m benchmarks $(PARTS)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
