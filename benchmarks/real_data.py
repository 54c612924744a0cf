"""What the two studies on real, rare data share. docs/evidence.md lists the sets."""

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier

from gpuimb._learning.splitters import dealt_groups


def booster(n_trees, n_jobs):
    """With LightGBM's defaults, a leaf of a few rare rows can take a huge value and wreck a fit."""
    penalties = {"min_child_weight": 1, "reg_lambda": 5, "learning_rate": 0.05}
    return LGBMClassifier(
        n_estimators=n_trees, **penalties, n_jobs=n_jobs, random_state=0, verbose=-1
    )


def read(path, most_rows=None):
    """Shuffled X and y from a CSV file with the label last, and a number for each set of copies."""
    table = pd.read_csv(path)
    table = table.sample(min(len(table), most_rows or len(table)), random_state=0)
    X, y = table.iloc[:, :-1].to_numpy(np.float32), table.iloc[:, -1].to_numpy()
    copies = pd.factorize(pd.util.hash_pandas_object(table.iloc[:, :-1], index=False))[0]
    return np.ascontiguousarray(X), y, copies


def folds(y, copies, n):
    numbers = dealt_groups(y, copies, n)
    return [(np.flatnonzero(numbers != i), np.flatnonzero(numbers == i)) for i in range(n)]


def gain(scores, baseline):
    """The mean over the folds, and its standard error as compare_samplers gives it."""
    gains, n = np.subtract(scores, baseline), len(scores)
    return gains.mean(), np.sqrt(gains.var(ddof=1) * (1 / n + 1 / (n - 1)))


def mean_gain(gains):
    """Over the sets, from each one's gain and error."""
    means, errors = np.transpose(gains)
    return f"{means.mean():+.3f} ± {np.linalg.norm(errors) / len(errors):.3f}"
