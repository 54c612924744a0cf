# Each target installs what it needs into $(VENV). They need Python 3.11+, and the
# simulated GPU needs Linux, g++ 12 or later, and a Python that CuPy has a wheel for.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

# The newest CUDA that the NVIDIA driver runs, or nothing where there is no driver.
CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA Version: \([0-9]*\).*/\1/p')
GPU_EXTRA := $(if $(CUDA),$(if $(filter 12,$(CUDA)),cuda12,cuda13))

COMMA := ,
KERNELS := cpu_fallback/kernels/libkernels.so
CPU_SOURCES := $(wildcard cpu_fallback/kernels/*.h cpu_fallback/kernels/processors/*.cpp)
CUDA_SOURCES := $(wildcard gpuimb/backend/cuda/kernels/*.cu*)
TEST_SOURCES := $(wildcard tests/simulator/*.cpp tests/simulator/*.h tests/kernels/emulated/*.*)
WHEELS := manylinux_2_28_x86_64 manylinux_2_28_aarch64 macosx_11_0_arm64 win_amd64

.PHONY: demo test test-kernels test-old-polars test-cupy test-rapids gpu-rehearsal gpu-work lint
.PHONY: peer-tests wheels wheel-check api-docs

demo: $(VENV)/.runtime $(KERNELS)
	$(BIN)/python examples/demo.py

test: $(VENV)/.test $(KERNELS)
	$(BIN)/python -m pytest -q -m "not emulated" -n auto --maxprocesses 4 --dist loadfile

# Needs g++, and Debian's qemu-user and libc6-arm64-cross.
test-kernels: $(VENV)/.test $(KERNELS)
	$(BIN)/python -m pytest -q tests/kernels -m emulated -n 2
	bash .ci/test-with-sanitizers $(BIN)/python

test-old-polars: $(VENV)/.test $(KERNELS)
	$(PIP) --upgrade --no-deps --target build/old-polars polars==1.30.0
	PYTHONPATH=build/old-polars $(BIN)/python -m pytest -q tests/test_lazy_*.py -k "not dask"

test-cupy: $(VENV)/.simulator $(KERNELS)
	$(BIN)/python -m tests.simulator -m pytest tests -q -rs -m cuda -n auto --maxprocesses 4 --dist worksteal

gpu-work: $(VENV)/.simulator $(KERNELS)
	$(BIN)/python -m tests.simulator -m benchmarks.gpu_work

gpu-rehearsal: $(KERNELS)
	bash .ci/rehearse-gpu-check $(BIN)/python

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(CPU_SOURCES) $(CUDA_SOURCES) $(TEST_SOURCES)
	$(BIN)/clang-tidy --quiet $(filter-out %.h %neon.cpp,$(CPU_SOURCES)) -- -std=c++17 -march=icelake-server

peer-tests: $(VENV)/.test $(KERNELS)
	$(BIN)/python -m tests.peer

wheels: $(VENV)/.test
	rm -rf dist
	$(BIN)/python -m build --sdist .
	for tag in $(WHEELS); do GPUIMB_WHEEL=$$tag $(BIN)/python -m build --wheel . || exit; done

wheel-check: wheels
	bash .ci/check-wheel $(BIN)/python

api-docs: $(VENV)/.test
	$(BIN)/python docs/make_api.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(KERNELS): $(CPU_SOURCES) cpu_fallback/kernels/build.py | $(VENV)/.runtime
	$(BIN)/python -m cpu_fallback.kernels.build

$(VENV)/.runtime: pyproject.toml | $(BIN)/python
	$(PIP) -e ".[kernels$(if $(GPU_EXTRA),$(COMMA)$(GPU_EXTRA))]"
	touch $@

$(VENV)/.test: $(VENV)/.runtime
	$(PIP) -e ".[test,lint,$(or $(GPU_EXTRA),test-no-gpu)]"
	touch $@

$(VENV)/.simulator: $(VENV)/.test
	$(PIP) -e ".[test-no-gpu]"
	touch $@

# RAPIDS takes over 4 GB and pins older libraries, so it has an environment of its own.
RAPIDS_VENV ?= .venv-rapids
RAPIDS_TEST := $(RAPIDS_VENV)/bin/python -m pytest -q --confcutdir tests/rapids

test-rapids: $(RAPIDS_VENV)/.test $(KERNELS)
	$(RAPIDS_TEST) tests/rapids/test_cuml.py tests/rapids/test_cudf.py
	RAPIDS_NO_INITIALIZE=1 $(RAPIDS_TEST) -p cudf.pandas tests/rapids/test_cudf_pandas.py

# Python 3.11's own pip cannot resolve the extras of RAPIDS' CUDA packages.
$(RAPIDS_VENV)/.test: pyproject.toml
	$(PYTHON) -m venv $(RAPIDS_VENV)
	$(RAPIDS_VENV)/bin/python -m pip install --quiet "pip>=25"
	$(RAPIDS_VENV)/bin/python -m pip install --quiet -e ".[test-rapids]"
	touch $@
