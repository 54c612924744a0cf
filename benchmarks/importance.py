"""A cheaper model: LightGBM on a weighted draw, beside LightGBM on all the rows.

Five folds keep a row's copies together. A time is the draw and the fit, on all cores. A gain is in
average precision, with its standard error.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score

from benchmarks import real_data
from benchmarks.measuring import hardware, print_header, print_row
from gpuimb.under_sampling import ImportanceUnderSampler, RandomUnderSampler, StreamingUnderSampler


def uniform(X, y, ratio, seed):
    rows = RandomUnderSampler(sampling_strategy=ratio, random_state=seed).plan(X, y).source
    return rows, (np.bincount(y) / np.bincount(y[rows]))[y[rows]]


def importance(X, y, ratio, seed):
    plan = ImportanceUnderSampler(ratio, random_state=seed).plan(X, y)
    return plan.source, plan.weights


def streaming(X, y, ratio, seed):
    table = pl.DataFrame(X).with_columns(label=y).with_row_index("row")
    thin = (
        StreamingUnderSampler(ratio, key="row", random_state=seed).fit(table, "label").thin(table)
    )
    return thin["row"].to_numpy(), thin["sample_weight"].to_numpy()


DRAWS = {"All rows": lambda *_: (slice(None), None), "Uniform": uniform}
DRAWS |= {"Importance": importance, "Streaming": streaming}


def measure(X, y, copies, ratio):
    """For each draw and fold: the average precision, the seconds, and the risk over the true."""
    found = {name: [] for name in DRAWS}
    for seed, (train, test) in enumerate(real_data.folds(y, copies, 5)):
        rows, labels = X[train], y[train]
        for name, draw in DRAWS.items():
            started = time.perf_counter()
            kept, weights = draw(rows, labels, ratio, seed)
            model = real_data.booster(200, -1).fit(rows[kept], labels[kept], weights)
            seconds, risk = time.perf_counter() - started, model.predict_proba(X[test])[:, 1]
            precision = average_precision_score(y[test], risk)
            found[name].append((precision, seconds, risk.mean() / y[test].mean()))
    return {name: np.transpose(figures) for name, figures in found.items()}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+", help="numeric CSV files, a 0/1 label last")
    parser.add_argument("--ratio", type=float, default=0.2)
    options, draws = parser.parse_args(arguments), list(DRAWS)[1:]
    warnings.filterwarnings("ignore", "X does not have valid feature names")
    print(hardware())
    print_header("Set", "All rows", *draws, "All rows, s", *(f"{name}, time" for name in draws))
    by_set, gains = [], {name: [] for name in draws}
    for path in options.data:
        by_set.append(found := measure(*real_data.read(path), options.ratio))
        precision, seconds, _ = found["All rows"]
        for name in draws:
            gains[name].append(real_data.gain(found[name][0], precision))
        print_row(
            *(path.name.partition(".")[0], f"{precision.mean():.3f}"),
            *(real_data.mean_gain(gains[name][-1:]) for name in draws),
            f"{seconds.mean():.2f}",
            *(f"{found[name][1].mean() / seconds.mean():.2f}" for name in draws),
        )
    level = np.mean([found["All rows"][0] for found in by_set])
    print_row("Mean", f"{level:.3f}", *map(real_data.mean_gain, gains.values()))
    ratios = (np.mean([found[name][2] for found in by_set]) for name in DRAWS)
    print_row("Predicted over true share", *(f"{ratio:.2f}" for ratio in ratios))


if __name__ == "__main__":
    main()
