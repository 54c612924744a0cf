"""Changes to Gaussian rows that make a search hard."""

import numpy as np


def _with(X, where, value):
    X[where] = value
    return X


DATA = {
    "gaussian": lambda X, rng: X,
    "lattice": lambda X, rng: np.rint(X),
    "duplicates": lambda X, rng: X[rng.randint(len(X) // 10, size=len(X))],
    "one lump": lambda X, rng: _with(X, rng.rand(len(X)) < 0.9, X[0]),
    "constant": lambda X, rng: 0 * X + 0.1,
    "offset": lambda X, rng: X + 1e4,
    "timestamps": lambda X, rng: _with(X, np.s_[:, 0], 1e9 + rng.uniform(0, 3e7, len(X))),
    "two modes": lambda X, rng: X + 1e5 * rng.randint(2, size=(len(X), 1)),
    "outliers": lambda X, rng: X * np.where(rng.rand(len(X), 1) < 0.03, 1e30, 1),
    "sorted": lambda X, rng: X[np.argsort(X[:, 0])],
    "denormal": lambda X, rng: X * (1e-42 if X.dtype == np.float32 else 1e-161),
    "huge": lambda X, rng: X * (1e37 if X.dtype == np.float32 else 1e149),
    "all scales": lambda X, rng: X * 10.0 ** rng.randint(-30, 30, (len(X), 1)),
    "last bits": lambda X, rng: 1 + np.rint(3 * X) * np.finfo(X.dtype).eps,
}
