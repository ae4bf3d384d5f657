PYTHON ?= python3
TIER ?= mini
JOBS ?= 2
BIN := .venv/bin
INSTALLED := .venv/.installed

# Exported and read by the shell, so that a value is never parsed as a command.
export TABLE TIER JOBS

.PHONY: install demo test test-slow test-gpu lint check reproduce-table reproduce-all results

install: $(INSTALLED)

$(INSTALLED): pyproject.toml setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable ".[dev]"
	touch $@

demo: $(INSTALLED)
	$(BIN)/amodalbench reproduce demo --remeasure --jobs "$$JOBS"

test: $(INSTALLED)
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not slow"

test-slow: $(INSTALLED)
	$(BIN)/pytest -q -n 2 -m slow --durations 10

test-gpu: $(INSTALLED)
	$(BIN)/python benchmarks/gpu.py $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

check: $(INSTALLED)
	$(BIN)/amodalbench check

reproduce-table: $(INSTALLED)
	$(BIN)/amodalbench reproduce "$${TABLE:?name one, as in TABLE=eoras-1}" --tier "$$TIER" --jobs "$$JOBS" $(ARGS)

reproduce-table-%:
	@$(MAKE) --no-print-directory reproduce-table TABLE=$*

reproduce-all:
	@$(MAKE) --no-print-directory reproduce-table TABLE=all

results: $(INSTALLED)
	$(BIN)/amodalbench publish
