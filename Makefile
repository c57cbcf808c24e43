PYTHON ?= python3
BIN := .venv/bin
PIP_INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test lint ros

demo: .venv/.base
	$(BIN)/celloc demo

# One process for each core, with one thread each.
test: .venv/.dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# ROS 2 for the tests of the node, on Linux. Without it, they are skipped.
ros: .venv-ros/.done

.venv/.base: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP_INSTALL) --editable .
	touch $@

.venv/.dev: .venv/.base
	$(PIP_INSTALL) --editable '.[dev]'
	touch $@

.venv-ros/.done: tests/ros/install.sh tests/ros/requirements.txt
	tests/ros/install.sh $(PYTHON) .venv-ros
	touch $@
