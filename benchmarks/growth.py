"""What ten times the classes, the groups, k or the sparse width costs, in time and in memory.

The rows stay as many. So only k makes the job itself larger, and then by ten times at most.
"""

import argparse
import re
import warnings
from functools import partial

import numpy as np
import polars as pl
from scipy import sparse

import gpuimb
from benchmarks import workloads
from benchmarks.measuring import MIB, hardware, peak_allocated, print_header, print_row, timed
from gpuimb import combine
from gpuimb import over_sampling as over
from gpuimb import under_sampling as under
from gpuimb.compose import GroupedSampler, TableSampler


def classes(make, n_rows, n):
    rng = np.random.RandomState(0)
    y = np.arange(n_rows) % (n + n // 4) % n
    return make(), rng.randn(n_rows, 8).astype(np.float32), y


def groups(as_table, n_rows, n):
    X, y = workloads.standard(n_rows, 8, minority=0.2)
    table = pl.DataFrame(X).with_columns(site=np.arange(n_rows) % n)
    return GroupedSampler(over.SMOTE(ensure_counts=True), "site"), as_table(table), y


def neighbours(make, n_rows, k):
    return make(k), *workloads.standard(n_rows // 4, 8, minority=0.05)


def width(make, n_rows, n):
    rng, n_rows = np.random.RandomState(0), n_rows // 100
    columns = rng.randint(n, size=2000)[rng.randint(2000, size=(n_rows, 20))].ravel()
    X = sparse.csr_array((rng.rand(len(columns)), columns, np.arange(n_rows + 1) * 20), (n_rows, n))
    X.sum_duplicates()
    return make(), X, (np.arange(n_rows) % 10 == 0).astype(int)


def masked(make, n_rows, percent):
    X, y = workloads.standard(n_rows // 4, 16, minority=0.1)
    return make(), X * (np.random.RandomState(0).rand(len(X), 1) * 100 > percent), y


ANY = {
    "SMOTE": partial(over.SMOTE, k_neighbors=2),
    "RandomUnderSampler": under.RandomUnderSampler,
    "TomekLinks": under.TomekLinks,
    "EditedNearestNeighbours": under.EditedNearestNeighbours,
}
WIDE = ANY | {"SMOTEENN": combine.SMOTEENN, "TableSampler": lambda: TableSampler(over.SMOTE())}
BY_K = {
    "SMOTE": lambda k: over.SMOTE(k_neighbors=k),
    "SafeLevelSMOTE": over.SafeLevelSMOTE,
    "GeometricSMOTE": over.GeometricSMOTE,
    "NearMiss-1": lambda k: under.NearMiss(n_neighbors=k),
    "EditedNearestNeighbours": lambda k: under.EditedNearestNeighbours(n_neighbors=k),
}
# What grows, how to make the job, its samplers or tables, and the smaller size.
CASES = [
    ("classes", classes, ANY, 4000),
    ("groups", groups, {"in memory": lambda table: table, "LazyFrame": pl.DataFrame.lazy}, 100),
    ("k", neighbours, BY_K, 200),
    ("sparse columns", width, WIDE, 2**24 // 10),
    ("% of rows masked", masked, {name: ANY[name] for name in list(ANY)[2:]}, 5),
]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for what grows")
    parser.add_argument("--shrink", type=int, default=1, help="divide the rows and sizes by this")
    options = parser.parse_args(arguments)
    print(hardware())
    print_header("Grows", "Case", "From", "Seconds", "At ten times", "Peak MiB", "At ten times")
    for what, job_of, variants, size in CASES:
        for name, variant in variants.items() if re.search(options.only, what) else ():
            seconds, peaks, smaller = [], [], max(size // options.shrink, 2)
            for n in smaller, 10 * smaller:
                sampler, X, y = job_of(variant, 200_000 // options.shrink, n)
                job = partial(sampler.fit_resample, X, y)
                with (
                    gpuimb.config_context(backend="cpu", working_memory=16),
                    warnings.catch_warnings(action="ignore"),
                ):
                    seconds.append(f"{timed(job, 1, 2)[0]:.3f}")
                    peaks.append(f"{peak_allocated(job) / MIB:.0f}")
            print_row(what, name, f"{smaller:,}", *seconds, *peaks)


if __name__ == "__main__":
    main()
