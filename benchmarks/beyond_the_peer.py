"""What imbalanced-learn lacks, beside the packages that have it. Each time is from one warm call.

It needs smote-variants, imbalanced-learn-extra and iterative-stratification.
"""

import logging
import os
import warnings
from functools import partial

import numpy as np
import smote_variants
from imblearn_extra.gsmote import GeometricSMOTE
from iterstrat import ml_stratifiers

from benchmarks import workloads
from benchmarks.measuring import MIB, hardware, peak_allocated, print_header, print_row, timed
from gpuimb import over_sampling as over
from gpuimb.combine import SMOTEIPF
from gpuimb.compose import GroupedSampler
from gpuimb.model_selection import MultilabelStratifiedKFold

METHODS = {
    over.GeometricSMOTE: GeometricSMOTE().fit_resample,
    over.SafeLevelSMOTE: smote_variants.Safe_Level_SMOTE(n_jobs=os.cpu_count()).sample,
    over.ProWSyn: smote_variants.ProWSyn(n_jobs=os.cpu_count()).sample,
    over.PolynomialFitSMOTE: smote_variants.polynom_fit_SMOTE_star().sample,
    SMOTEIPF: smote_variants.SMOTE_IPF(n_jobs=os.cpu_count()).sample,
}


def report(name, ours, theirs, *more):
    seconds, other = timed(ours, 2)[0], timed(theirs, 2)[0]
    print_row(name, f"{seconds:.3f}", f"{other:.3f}", f"{other / seconds:.1f}", *more)


def methods():
    print_header("20,000 rows", "gpuimb, s", "Other, s", "Ratio", "1M rows: MiB beyond the output")
    small, large = workloads.standard(20_000), workloads.standard(1_000_000)
    output = 2 * np.bincount(large[1]).max() * large[0][0].nbytes
    for kind, theirs in METHODS.items():
        ours = kind(random_state=0).fit_resample
        peak = (
            ""
            if kind is SMOTEIPF
            else round((peak_allocated(partial(ours, *large)) - output) / MIB)
        )
        report(kind.__name__, partial(ours, *small), partial(theirs, *small), peak)


def groups():
    X, y = workloads.standard(1_000_000, minority=0.1)
    grouped = np.c_[X, np.random.RandomState(0).randint(1000, size=len(X)).astype(X.dtype)]
    ours = partial(GroupedSampler(over.SMOTE(), -1).fit_resample, grouped, y)
    report("SMOTE in 1,000 groups, beside none", ours, partial(over.SMOTE().fit_resample, X, y))


def folds():
    y = np.random.RandomState(0).rand(200_000, 100) < np.geomspace(0.3, 1e-4, 100)
    jobs = [
        lambda kind=kind: [y[test].sum(axis=0) for _, test in kind(5).split(y, y)]
        for kind in (MultilabelStratifiedKFold, ml_stratifiers.MultilabelStratifiedKFold)
    ]
    (seconds, ours), (other, theirs) = (timed(job, 2) for job in jobs)
    spreads = (f"{np.ptp(counts, axis=0).mean():.2f}" for counts in (ours, theirs))
    uneven = "mean range of a label's count: " + " and ".join(spreads)
    print_row(
        "Multi-label folds", f"{seconds:.3f}", f"{other:.3f}", f"{other / seconds:.1f}", uneven
    )


if __name__ == "__main__":
    logging.disable()
    warnings.simplefilter("ignore")
    print(hardware())
    for suite in groups, folds, methods:
        suite()
