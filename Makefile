# ONNX Runtime has no build for a later Python than the one in this file.
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test gpu setup lint constraints

demo: $(VENV)/.server
	$(BIN)/potstill demo

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

# Checks and times the engine on the first GPU. It downloads no model.
gpu: $(VENV)/.dev
	TEST_DEVICE=cuda:0 $(BIN)/pytest --numprocesses 4 tests/engine tests/worker/test_gpu.py
	$(BIN)/python -m benchmarks.gpu $(if $(DATA),--data $(DATA))

setup: $(VENV)/.dev

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins what is installed, so run it once the tests pass. PyTorch pins its own CUDA libraries,
# which differ by platform, and a local version such as +cpu is not on every index.
constraints:
	echo '# The tested versions. Written by `make constraints`.' > constraints.txt
	$(BIN)/pip list --format=freeze --exclude-editable \
		| grep -viE '^(nvidia-|cuda-|triton=|pip=|setuptools=)' | sed 's/+.*//' >> constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Each marker file stands for an installed extra.
$(VENV)/.server $(VENV)/.dev: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --constraint constraints.txt --editable ".[$*]"
	touch $@
