"""Importance under-sampling beside uniform under-sampling and all rows, under LightGBM.

A time is sampling plus fitting, on all cores. Scores are on a fifth of the rows, held out, and
every figure is a mean over the seeds, which change the split and the draws.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import train_test_split

from benchmarks import workloads
from benchmarks.measuring import hardware, print_header, print_row
from gpuimb.compose import ResampledClassifier
from gpuimb.under_sampling import ImportanceUnderSampler, RandomUnderSampler

PILOTS = {
    "logistic": LogisticRegression(),
    "histogram boosting": HistGradientBoostingClassifier(max_iter=30, max_leaf_nodes=15),
}


def models(seed, pilots):
    # With no penalty, a leaf of a few rare rows can take a huge value, and all rows score badly.
    learner = LGBMClassifier(n_estimators=200, reg_lambda=10, random_state=seed, verbose=-1)
    uniform = RandomUnderSampler(sampling_strategy=0.1, random_state=seed)
    yield "All rows", learner
    yield "Uniform", ResampledClassifier(uniform, learner, correct_prior=True)
    for name, pilot in {"": None, **pilots}.items():
        sampler = ImportanceUnderSampler(pilot=pilot, random_state=seed)
        yield "Importance" + f", {name} pilot" * bool(name), ResampledClassifier(sampler, learner)


def compare(name, X, y, n_seeds, pilots):
    found = {}
    for seed in range(n_seeds):
        train, test, taught, true = train_test_split(
            X, y, test_size=0.2, stratify=y, random_state=seed
        )
        for way, model in models(seed, pilots):
            started = time.perf_counter()
            model.fit(train, taught)
            seconds, risk = time.perf_counter() - started, model.predict_proba(test)[:, 1]
            figures = average_precision_score(true, risk), seconds, risk.mean() / true.mean()
            found.setdefault(way, []).append(figures)
    for way, figures in found.items():
        precision, seconds, ratio = np.mean(figures, axis=0)
        print_row(name, way, f"{precision:.3f}", f"{seconds:.2f}", f"{ratio:.2f}")


def made_rare(X, y, share=0.01):
    """The second commonest class against the rest, cut to a share of the rows."""
    y = y == np.argsort(np.bincount(y - y.min()))[-2] + y.min()
    kept = ~y | (np.random.RandomState(0).rand(len(y)) < share * (~y).sum() / y.sum())
    return X[kept], y[kept]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_500_000)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--pilots", action="store_true", help="also try other pilots")
    parser.add_argument("--data", type=Path, nargs="+", help="numeric CSV files, the label last")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "X does not have valid feature names")
    print(hardware())
    print_header("Data", "Training", "Average precision", "Seconds", "Mean risk, over the true")
    sets = {p.name.partition(".")[0]: made_rare(*workloads.from_csv(p)) for p in options.data or ()}
    for name, data in (
        sets or {"standard": workloads.standard(options.rows, minority=0.004)}
    ).items():
        compare(name, *data, options.seeds, PILOTS if options.pilots else {})


if __name__ == "__main__":
    main()
