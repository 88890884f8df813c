PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
# mypy and import-linter need the package laid out as it is installed.
TREE := build/tree

.PHONY: install demo test lint benchmarks

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/storehouse demo

test: $(INSTALLED)
	$(BIN)/pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf $(TREE) && mkdir -p $(TREE)
	cp -R storehouse pyproject.toml $(TREE) && cp -R cli migrations sql $(TREE)/storehouse
	cd $(TREE) && $(CURDIR)/$(BIN)/mypy --cache-dir $(CURDIR)/.mypy_cache storehouse
	cd $(TREE) && $(CURDIR)/$(BIN)/lint-imports --no-cache

benchmarks: $(INSTALLED)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[benchmarks]'
	$(BIN)/python -m benchmarks
