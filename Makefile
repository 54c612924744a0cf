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

NEWEST_PYTHON ?= python3.15
UV := $(BIN)/uv --quiet --system-certs
# In CI, a skip fails unless tests/skips.py lists it for that run.
pytest = -m pytest -q $(if $(CI),--allow-skips=$(1))
# Spinning OpenMP threads would starve the tests that run beside them.
test test-oldest test-newest test-cupy test-rapids peer-tests: export OMP_WAIT_POLICY := passive
PARALLEL := -n auto --maxprocesses 4

.PHONY: demo test test-kernels test-oldest test-newest test-cupy test-rapids gpu-check gpu-rehearsal gpu-work
.PHONY: test-polars-1 test-spark lint peer-tests wheels wheel-check api-docs docs

demo: $(VENV)/.runtime $(KERNELS)
	$(BIN)/python examples/demo.py

test: $(VENV)/.test $(KERNELS)
	$(BIN)/python $(call pytest,cpu) -m "not emulated and not spark" $(PARALLEL) --dist loadfile

# Needs g++, and Debian's qemu-user and libc6-arm64-cross.
test-kernels: $(VENV)/.test $(KERNELS)
	$(BIN)/python $(call pytest,none) tests/kernels -m emulated -n 2
	bash .ci/test-with-sanitizers $(BIN)/python

QUICK := -m "not emulated and not cuda and not slow and not spark" --ignore tests/benchmarks --ignore tests/kernels
QUICK += $(PARALLEL) --dist loadfile

test-oldest: $(VENV)/.test $(KERNELS)
	$(UV) venv --clear --python $(BIN)/python build/oldest
	$(UV) pip install --python build/oldest --resolution lowest-direct -r pyproject.toml --extra test-versions
	build/oldest/bin/python $(call pytest,oldest) $(QUICK)

# The last of polars 1 plans queries unlike both the oldest release and the newest.
test-polars-1: $(VENV)/.test $(KERNELS)
	$(UV) pip install --python $(BIN)/python --target build/polars-1 "polars<2"
	PYTHONPATH=build/polars-1 $(BIN)/python -m pytest -q tests/containers/test_lazy_*.py -k "not ask"

# Spark's Java comes from conda-forge, by micromamba.
test-spark: $(VENV)/.test $(KERNELS)
	test -d build/java || micromamba create --quiet --yes --prefix "$(CURDIR)/build/java" --channel conda-forge openjdk=21
	$(UV) pip install --python $(BIN)/python --target build/spark "pyspark>=4.0"
	JAVA_HOME="$(CURDIR)/build/java/lib/jvm" PYTHONPATH="$(CURDIR)/build/spark" $(BIN)/python $(call pytest,none) tests/thinning/test_spark.py

# imbalanced-learn, which only the tests need, would hold scikit-learn back.
test-newest: $(VENV)/.test $(KERNELS)
	$(UV) venv --clear --python $(NEWEST_PYTHON) build/newest
	$(UV) pip install --python build/newest -r pyproject.toml --extra test-versions
	$(UV) pip install --python build/newest --upgrade --no-deps scikit-learn
	build/newest/bin/python $(call pytest,newest) $(QUICK)

test-cupy: $(VENV)/.simulator $(KERNELS)
	$(BIN)/python -m tests.simulator $(call pytest,simulator) tests -m "cuda and not rapids" $(PARALLEL) --dist worksteal

gpu-work: $(VENV)/.simulator $(KERNELS)
	$(BIN)/python -m tests.simulator -m benchmarks.gpu_work
	$(BIN)/python -m tests.simulator -m benchmarks.gpu_host

gpu-check: $(VENV)/.runtime $(KERNELS)
	$(PIP) pytest
	$(BIN)/python -m benchmarks.gpu_check $(OPTIONS)

gpu-rehearsal: $(VENV)/.test $(KERNELS)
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

docs: $(VENV)/.docs
	rm -rf build/pages && mkdir -p build/pages
	cp -R README.md CHANGELOG.md LICENSE docs examples build/pages
	$(BIN)/mkdocs build

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(KERNELS): $(CPU_SOURCES) cpu_fallback/kernels/build.py | $(VENV)/.runtime
	$(BIN)/python -m cpu_fallback.kernels.build

$(VENV)/.runtime: pyproject.toml | $(BIN)/python
	$(PIP) -e ".[kernels$(if $(GPU_EXTRA),$(COMMA)$(GPU_EXTRA))]"
	touch $@

$(VENV)/.test: $(VENV)/.runtime
	$(PIP) -e ".[test,lint,$(or $(GPU_EXTRA),test-no-gpu)]"
	touch $@ $(VENV)/.docs $(if $(GPU_EXTRA),,$(VENV)/.simulator)

$(VENV)/.docs: $(VENV)/.runtime
	$(PIP) -e ".[docs]"
	touch $@

$(VENV)/.simulator: $(VENV)/.test
	$(PIP) -e ".[test-no-gpu]"
	touch $@

# The oldest RAPIDS that the extras allow, and the newest, on the simulated GPU.
# Each takes over 4 GB and pins other libraries, so each has an environment of its own.
test-rapids: test-rapids-26.6 test-rapids-26.10

test-rapids-%: RUN = build/rapids-$*/bin/python -m tests.simulator
test-rapids-%: $(VENV)/.test $(KERNELS)
	$(UV) venv --allow-existing --python $(BIN)/python build/rapids-$*
	$(UV) pip install --python build/rapids-$* -r pyproject.toml --extra test-rapids "cuml-cu13==$*.*"
	$(RUN) $(call pytest,rapids) tests -m rapids
	RAPIDS_NO_INITIALIZE=1 $(RUN) $(call pytest,rapids) --assert=plain -p cudf.pandas tests/rapids/test_cudf_pandas.py
	$(RUN) $(call pytest,rapids) tests/rapids/test_cuml_accel.py
