PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test test-unit lint docs bench bench-nettest bench-placement bench-report bench-scale proof chaos simulate simulate-year

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: setup
	@docker/testbed demo

# The end-to-end tests mostly wait, and come first so that the unit tests fill the gaps at the end.
PYTEST := $(BIN)/pytest --numprocesses 7 --dist loadfile --no-loadscope-reorder

test: setup
	$(PYTEST)

test-unit: setup
	$(BIN)/pytest --numprocesses auto tests/unit

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict

docs: setup
	$(BIN)/python docs/generate.py

bench: export TESTBED_NAME = bench
bench: setup bench-nettest bench-placement bench-report bench-scale
	docker/testbed up --nodes 2 --no-accounting >/dev/null
	trap 'docker/testbed down' EXIT INT; \
	docker/testbed shell -- env PYTHONPATH=/opt/smedic/docker /opt/venv/bin/python -m bench $(ARGS)

bench-nettest: setup
	PYTHONPATH=docker $(BIN)/python -m bench.nettest

bench-placement: setup
	$(BIN)/python -m compileall -q cli checks
	PYTHONPATH=docker $(BIN)/python -m bench.placement

bench-report: setup
	$(BIN)/python -m compileall -q cli checks
	PYTHONPATH=docker $(BIN)/python -m bench.report

bench-scale: setup
	$(BIN)/python -m compileall -q cli checks
	PYTHONPATH=docker $(BIN)/python -m bench.events
	PYTHONPATH=docker $(BIN)/python -m bench.status
	PYTHONPATH=docker $(BIN)/python -m bench.lock

proof: setup
	PYTHONPATH=docker $(BIN)/python -m proof $(ARGS)

chaos: setup
	PYTHONPATH=docker $(BIN)/python -m chaos $(ARGS)

simulate: setup
	PYTHONPATH=docker $(BIN)/python -m sim $(ARGS)

simulate-year: setup
	PYTHONPATH=docker $(BIN)/python -m year $(ARGS)
