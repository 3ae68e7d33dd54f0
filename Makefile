PYTHON ?= python3
BIN := .venv/bin

export PATH := $(CURDIR)/$(BIN):$(PATH)
export OPSMITH_CACHE_DIR ?= $(CURDIR)/build/cache

.PHONY: all test test-slow lint generate toolchains clean

# Verify, generate, build, run and compare the whole catalogue.
all: .venv/run.stamp
	$(BIN)/python -m opsmith.check.main_job

test: .venv/dev.stamp
	$(BIN)/pytest -n auto --maxprocesses 8 -m "not slow"

# AMD and NVIDIA builds, sanitizers and installs. A test whose toolchain is missing is skipped.
test-slow: .venv/dev.stamp
	$(BIN)/pytest -n auto --maxprocesses 8 --dist loadfile -m slow

lint: .venv/dev.stamp
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/opsmith generate --check

generate: .venv/run.stamp
	$(BIN)/opsmith generate

# The AMD and NVIDIA compilers for a Debian 12 machine without a GPU.
toolchains: .venv/run.stamp
	.ci/install-toolchains

clean:
	rm -rf build dist

.venv/run.stamp: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --disable-pip-version-check --quiet --editable .
	touch $@

.venv/dev.stamp: .venv/run.stamp
	$(BIN)/pip install --disable-pip-version-check --quiet --editable ".[dev]"
	touch $@
