"""With `--allow-skips=RUN`, which CI passes, a skip fails unless it is listed here for that run."""

import re

import pytest

# From the start of a skip's message to why that is no gap, or where the test does run.
_ANYWHERE = {
    "no GPU: ": "`make test-cupy` runs these on the simulated GPU",
    "SCIPY_ARRAY_API is not set": "a check of scikit-learn's, for estimators that claim that API",
    "the study's data": "its two packages pin old libraries, so they are in no extra",
}
_NO_CUPY = {"could not import 'cupy'": "`make test` compiles the kernels"}
_LARGE = "torch|catboost|lightning|accelerate|datasets|sklearnex|hatchling"
_NO_TORCH = {f"could not import '({_LARGE})'": "they are large, so `make test` alone has them"}
_NO_RAPIDS = {"could not import '(dask_cudf|cudf|cuml)'": "`make test-rapids` runs these"}
_OTHER_SKLEARN = {"the stored learners are": "`make test` has the release that stored them"}
LISTED = {
    "none": {},
    "cpu": _ANYWHERE | _NO_RAPIDS,
    "oldest": _ANYWHERE
    | _NO_CUPY
    | _NO_TORCH
    | _NO_RAPIDS
    | _OTHER_SKLEARN
    | {"polars streams a pyarrow dataset from": "`make test` has a later polars"},
    "newest": _ANYWHERE
    | _NO_CUPY
    | _NO_TORCH
    | _NO_RAPIDS
    | _OTHER_SKLEARN
    | {"could not import '(onnxruntime|duckdb)'": "they have no wheel for the newest Python"},
    "rapids": {
        "before 26.8, ": "the same tests run on the newest RAPIDS",
        "could not import '(?!dask_cudf|cudf|cuml)": "a file with no test of RAPIDS",
    },
    "simulator": _NO_RAPIDS | {"this PyTorch has no GPU": "PyTorch cannot use the simulated GPU"},
}


def pytest_addoption(parser):
    parser.addoption("--allow-skips", choices=LISTED, help="fail on skips not in tests/skips.py")


def _judged(report, config):
    run = config.getoption("--allow-skips")
    if run and report.skipped and not hasattr(report, "wasxfail"):
        message = report.longrepr[2].removeprefix("Skipped: ")
        if not any(re.match(listed, message) for listed in LISTED[run]):
            report.outcome = "failed"
            report.longrepr = f"This skip is not listed for {run!r} in tests/skips.py: {message}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _judged((yield), item.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return _judged((yield), collector.config)
