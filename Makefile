# Each target sets up what it needs. Without a working uv, one is installed into .tools.
UV := $(shell uv --version >/dev/null 2>&1 && echo uv || echo .tools/bin/uv)
TOOLS := $(filter .tools/%,$(UV))
RUN := $(UV) run
PYTEST := pytest -q -n 2 --dist loadfile
LOWEST := .tools/lowest

.PHONY: setup demo test test-lowest test-system lint bench codex

setup: $(TOOLS)
	$(UV) sync --inexact

demo: $(TOOLS)
	$(RUN) lkmnd demo -o demo-results

test: $(TOOLS)
	$(RUN) $(PYTEST)
	NUMBA_BOUNDSCHECK=1 $(RUN) $(PYTEST) -m twin

# The tests again, with the oldest release of each dependency that pyproject.toml allows.
test-lowest: $(TOOLS)
	$(UV) venv --quiet --clear $(LOWEST)
	$(UV) pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable .
	$(UV) pip install --quiet --python $(LOWEST) --group dev
	NUMBA_CACHE_DIR=$(abspath $(LOWEST))/numba-cache $(LOWEST)/bin/$(PYTEST)

# Needs `quarto` and `chromium` on the PATH.
test-system: $(TOOLS)
	$(RUN) --group system $(PYTEST) -m system

lint: $(TOOLS)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy

bench: $(TOOLS)
	$(RUN) --group bench pytest --benchmark --benchmark-quiet $(ARGS)

# DATA=FILE adds a data set to the site. RESULTS=DIR builds from stored results alone.
codex: $(TOOLS)
	@$(RUN) python -m codex.build --check
	$(if $(RESULTS),,$(RUN) python -m codex.prepare codex-results $(if $(DATA),"$(DATA)"))
	$(RUN) python -m codex.build "$(or $(RESULTS),codex-results)" codex-site

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv
