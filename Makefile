# Each target sets up what it needs. Without a working uv, one is installed into .tools.
UV := $(shell uv --version >/dev/null 2>&1 && echo uv || echo .tools/bin/uv)
TOOLS := $(filter .tools/%,$(UV))
RUN := $(UV) run

.PHONY: setup demo test lint bench

setup: $(TOOLS)
	$(UV) sync --inexact

demo: $(TOOLS)
	$(RUN) lkmnd demo -o demo-results

test: $(TOOLS)
	$(RUN) pytest -q -n 2 --dist loadfile
	NUMBA_BOUNDSCHECK=1 $(RUN) pytest -q -n 2 --dist loadfile -m twin

lint: $(TOOLS)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy

bench: $(TOOLS)
	$(RUN) --group bench pytest --benchmark $(ARGS)

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv
