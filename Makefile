# Each target installs what it needs into $(VENV). They need Python 3.11+, and the
# simulated GPU needs Linux, g++ 12 or later, and a Python that CuPy has a wheel for.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

# The newest CUDA that the NVIDIA driver runs, or nothing where there is no driver.
CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA Version: \([0-9]*\).*/\1/p')
GPU_EXTRA := $(if $(CUDA),$(if $(filter 12,$(CUDA)),cuda12,cuda13))

.PHONY: demo test test-cupy test-rapids gpu-rehearsal gpu-work lint peer-tests wheel-check api-docs

demo: $(VENV)/.runtime
	$(BIN)/python examples/demo.py

test: $(VENV)/.test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile

test-cupy: $(VENV)/.simulator
	$(BIN)/python -m tests.simulator -m pytest tests -q -rs -m cuda -n auto --maxprocesses 4 --dist worksteal

gpu-work: $(VENV)/.simulator
	$(BIN)/python -m tests.simulator -m benchmarks.gpu_work

gpu-rehearsal: | $(BIN)/python
	bash .ci/rehearse-gpu-check $(BIN)/python

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

peer-tests: $(VENV)/.test
	$(BIN)/python -m tests.peer

wheel-check: $(VENV)/.test
	bash .ci/check-wheel $(BIN)/python

api-docs: $(VENV)/.test
	$(BIN)/python docs/make_api.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml | $(BIN)/python
	$(PIP) -e ".$(if $(GPU_EXTRA),[$(GPU_EXTRA)])"
	touch $@

$(VENV)/.test: pyproject.toml | $(BIN)/python
	$(PIP) -e ".[test,lint,$(or $(GPU_EXTRA),test-no-gpu)]"
	touch $@

$(VENV)/.simulator: $(VENV)/.test
	$(PIP) -e ".[test-no-gpu]"
	touch $@

# RAPIDS takes over 4 GB and pins older libraries, so it has an environment of its own.
RAPIDS_VENV ?= .venv-rapids
RAPIDS_TEST := $(RAPIDS_VENV)/bin/python -m pytest -q --confcutdir tests/rapids

test-rapids: $(RAPIDS_VENV)/.test
	$(RAPIDS_TEST) tests/rapids/test_cuml.py tests/rapids/test_cudf.py
	RAPIDS_NO_INITIALIZE=1 $(RAPIDS_TEST) -p cudf.pandas tests/rapids/test_cudf_pandas.py

# Python 3.11's own pip cannot resolve the extras of RAPIDS' CUDA packages.
$(RAPIDS_VENV)/.test: pyproject.toml
	$(PYTHON) -m venv $(RAPIDS_VENV)
	$(RAPIDS_VENV)/bin/python -m pip install --quiet "pip>=25"
	$(RAPIDS_VENV)/bin/python -m pip install --quiet -e ".[test-rapids]"
	touch $@
