"""Made-up rows of 32 features, with a long-tailed amount or with 20 labels."""

import numpy as np


def amounts(n_rows):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, 32))
    return X, np.exp(0.6 * (X[:, 0] + X[:, 1]) + 0.3 * rng.standard_normal(n_rows))


def tags(n_rows):
    """From 40% of the rows for the commonest label down to 1% for the rarest."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, 32))
    scores = X[:, :20] + rng.standard_normal((n_rows, 20))
    cuts = [
        np.quantile(s, 1 - p) for s, p in zip(scores.T, np.geomspace(0.4, 0.01, 20), strict=True)
    ]
    return X, (scores > cuts).astype(np.int8)
