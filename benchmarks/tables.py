"""What frames, mixed tables and tiny inputs cost, and the memory of the hungriest methods."""

import argparse
import subprocess
import sys
import timeit
import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from imblearn import over_sampling as peer

import gpuimb
from benchmarks.measuring import MIB, hardware, peak_allocated, print_header, print_row, timed
from benchmarks.workloads import standard
from gpuimb import over_sampling as over
from gpuimb import under_sampling as under
from gpuimb.compose import TableSampler

_FIRST_CALL = """
import time, numpy as np
from {}.over_sampling import SMOTE
X, y, started = np.random.rand(500, 32).astype("f4"), np.arange(500) < 50, time.perf_counter()
SMOTE().fit_resample(X, y)
print(time.perf_counter() - started)
"""


def frames():
    X, y = standard(1_000_000)
    columns = {f"x{j}": X[:, j].copy() for j in range(X.shape[1])}
    inputs = (X, y), (pd.DataFrame(columns), pd.Series(y)), (pl.DataFrame(columns), pl.Series(y))
    print_header("1M standard rows", "Array, s", "pandas, times that", "polars, times that")
    for sampler in over.SMOTE(random_state=0), over.BorderlineSMOTE(), under.TomekLinks():
        jobs = [partial(sampler.fit_resample, *given) for given in inputs]
        array, *others = np.min([[timed(job, 1)[0] for job in jobs] for _ in range(3)], axis=0)
        print_row(type(sampler).__name__, f"{array:.2f}", *(f"{s / array:.2f}" for s in others))


def mixed_table(path):
    X = pd.read_csv(path)
    y = X.pop(X.columns[-1])
    text = [name for name in X if X[name].dtype.kind == "O"]
    print_header(f"{len(X):,} mixed rows", "Time, s", "Peak, MiB")
    for name, sampler in {
        "TableSampler(SMOTE())": TableSampler(over.SMOTE(random_state=0)),
        "SMOTENC": over.SMOTENC(text, random_state=0),
        "the peer's SMOTENC": peer.SMOTENC(text, random_state=0),
    }.items():
        job = partial(sampler.fit_resample, X, y)
        job()
        print_row(name, f"{timed(job)[0]:.3f}", f"{peak_allocated(job) / MIB:.0f}")


def small_input():
    X, y = np.random.default_rng(0).random((500, 32), np.float32), np.arange(500) < 50
    print_header("SMOTE, 500 rows", "First call in a process, ms", "Later calls, ms")
    for name, sampler in ("gpuimb", over.SMOTE()), ("imblearn", peer.SMOTE()):
        first = float(subprocess.check_output([sys.executable, "-c", _FIRST_CALL.format(name)]))
        later = min(timeit.repeat(partial(sampler.fit_resample, X, y), number=20)) / 20
        print_row(name, f"{1000 * first:.1f}", f"{1000 * later:.2f}")


def memory():
    rng, (X, y) = np.random.default_rng(0), standard(1_000_000)
    levels = np.c_[rng.integers(10_000, size=len(X)).astype(X.dtype), X[:, 1:]]
    print_header("1M rows", "Output, MiB", "Peak beyond the output, MiB")
    for name, sampler, rows in [
        ("SMOTE", over.SMOTE(), X),
        ("NearMiss-2", under.NearMiss(version=2), X),
        ("SMOTENC, a column of 10,000 levels", over.SMOTENC([0]), levels),
        ("SMOTEN, 8 columns", over.SMOTEN(), np.rint(X[:, :8])),
        ("KMeansSMOTE", over.KMeansSMOTE(cluster_balance_threshold=0.005), X),
    ]:
        job = partial(sampler.fit_resample, rows, y)
        output = sum(array.nbytes for array in job())
        print_row(name, f"{output / MIB:.0f}", f"{(peak_allocated(job) - output) / MIB:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a CSV of numbers and text, the label column last")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    gpuimb.set_config(backend="cpu")
    print(hardware())
    small_input()
    if options.data:
        mixed_table(options.data)
    frames()
    memory()
