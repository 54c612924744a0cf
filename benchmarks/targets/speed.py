"""CPU time beside other packages, on one thread: `python -m benchmarks.targets.speed`.

It needs resreg and smogn from PyPI (and for smogn, NumPy under 2.4), and on the path mlsmote.py
from the GitHub repository niteshsukhwani/MLSMOTE.
"""

import argparse
import contextlib
import io
import time
import warnings

import pandas as pd
from threadpoolctl import threadpool_limits

import gpuimb
from benchmarks.measuring import hardware, print_header, print_row
from benchmarks.targets.workloads import amounts, tags
from gpuimb.multilabel import MLSMOTE
from gpuimb.regression import SMOGN, SMOTER, RandomSampler, relevance


def timed(job):
    """The least CPU time, which other work on the machine disturbs little, and the last result."""
    times = []
    while len(times) < 5 and sum(times) < 3:
        started = time.process_time()
        result = job()
        times.append(time.process_time() - started)
    return min(times), result


def contests(n_rows, n_smogn_rows):
    """Our sampler, its input, the other's name, and a call of it that returns the output's size."""
    import mlsmote
    import resreg
    import smogn

    X, y = amounts(n_rows)
    scores = relevance(y)
    yield SMOTER(), X, y, "resreg.smoter", lambda: len(resreg.smoter(X, y, scores)[1])

    def resreg_random():
        return len(resreg.random_oversample(X, y, scores)[1])

    yield RandomSampler(), X, y, "resreg.random_oversample", resreg_random

    features, labels = map(pd.DataFrame, tags(n_rows))
    n_new = len(MLSMOTE().plan(features, labels)) - n_rows

    def public_mlsmote():
        rare = mlsmote.get_minority_instace(features, labels)
        return n_rows + len(mlsmote.MLSMOTE(*rare, n_new)[1]) - len(rare[1])

    yield MLSMOTE(), features, labels, "mlsmote.py", public_mlsmote

    few, target = amounts(n_smogn_rows)
    few = pd.DataFrame(few).add_prefix("x")
    yield SMOGN(), few, target, "smogn.smoter", lambda: len(smogn.smoter(few.assign(y=target), "y"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--smogn-rows", type=int, default=2_000)
    options = parser.parse_args()
    print(hardware())
    print_header("Sampler", "Rows", "Rows out", "Seconds", "Other", "Rows out", "Seconds", "Ratio")
    for sampler, X, y, other, call in contests(options.rows, options.smogn_rows):
        ours, (X_new, _) = timed(lambda: sampler.fit_resample(X, y))  # noqa: B023
        with contextlib.redirect_stderr(io.StringIO()), warnings.catch_warnings(action="ignore"):
            theirs, n_out = timed(call)
        own = type(sampler).__name__, f"{len(X):,}", f"{len(X_new):,}", f"{ours:.3g}"
        print_row(*own, other, f"{n_out:,}", f"{theirs:.3g}", f"{theirs / ours:,.1f}")


if __name__ == "__main__":
    with threadpool_limits(1), gpuimb.config_context(backend="cpu", n_threads=1):
        main()
