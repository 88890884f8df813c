PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
# mypy and import-linter need the package laid out as it is installed.
TREE := build/tree

# MACE and UMA need different versions of e3nn, so each has an environment of its own.
APART := mace uma

.PHONY: install demo test $(APART:%=test-%) lint benchmarks

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# PyTorch goes first, so that no other package chooses its build. Few of the modules are ever imported.
$(APART:%=.venv-%/.installed): .venv-%/.installed: pyproject.toml constraints-%.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile --constraint constraints-$*.txt torch
	$(@D)/bin/python -m pip install --quiet --no-compile --constraint constraints-$*.txt --editable '.[$*,test]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/storehouse demo

test: $(INSTALLED)
	$(BIN)/pytest

$(APART:%=test-%): test-%: .venv-%/.installed
	.venv-$*/bin/pytest tests/energy -k $*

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
