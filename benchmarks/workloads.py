"""The data that is timed. Each workload changes one thing from the standard one."""

import numpy as np
from sklearn.datasets import make_classification


def standard(n_rows, n_features=32, minority=0.02):
    X, y = make_classification(
        n_rows,
        n_features,
        n_informative=max(n_features // 2, 3),
        n_redundant=n_features // 4,
        n_clusters_per_class=4,
        weights=[1 - minority],
        flip_y=0.002,
        random_state=0,
    )
    return X.astype(np.float32), y


def _sorted_by_feature(X, y, rng):
    order = np.argsort(X[:, 0])
    return X[order], y[order]


def _sorted_by_class(X, y, rng):
    order = np.argsort(y, kind="stable")
    return X[order], y[order]


def _duplicates(X, y, rng):
    rows = rng.randint(len(X) // 10, size=len(X))
    return X[rows], y[rows]


def _timestamps(X, y, rng):
    return np.c_[X[:, 1:], 1e9 + rng.uniform(0, 3e7, len(X))].astype(X.dtype), y


def _outliers(X, y, rng):
    X = X.copy()
    X[rng.choice(len(X), 20)] *= 1e12
    return X, y


def _many_sentinels(X, y, rng):
    X = X.copy()
    X[:, :8][rng.rand(len(X), 8) < 0.1] = -999_999_999
    return X, y


def _with_column(values_for):
    def change(X, y, rng):
        return np.c_[values_for(X[:, 0], rng), X[:, 1:]].astype(X.dtype), y

    return change


AWKWARD = {
    "sorted by a feature": _sorted_by_feature,
    "sorted by class": _sorted_by_class,
    "90% duplicates": _duplicates,
    "timestamps": _timestamps,
    "huge outliers": _outliers,
    "a sentinel": _with_column(lambda x, rng: np.where(rng.rand(len(x)) < 0.3, -999_999_999, x)),
    "sentinels in 8 columns": _many_sentinels,
    "dates": _with_column(lambda x, rng: 1.7e12 + 86_400_000 * rng.randint(365, size=len(x))),
    "a tiny column": _with_column(lambda x, rng: x * 1e-9),
    "nine-digit codes": _with_column(lambda x, rng: rng.choice(rng.randint(1e8, 1e9, 20), len(x))),
}


def awkward(name, X, y):
    return AWKWARD[name](X, y, np.random.RandomState(0))


def from_csv(path):
    """A numeric file with a header, whose last column is the label."""
    table = np.loadtxt(path, delimiter=",", skiprows=1, dtype=np.float32)
    return np.ascontiguousarray(table[:, :-1]), table[:, -1].astype(np.int64)


def jittered(n_parts, rows, width, minority):
    """Noisy copies of one standard sample, since the whole would not fit in memory."""
    X, y = standard(rows, width, minority)
    for seed in range(n_parts):
        yield X + np.random.default_rng(seed).standard_normal(X.shape, np.float32), y
