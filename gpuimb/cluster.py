"""k-means that learns a weight for each feature."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.random import RandomState
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from gpuimb._core import rules
from gpuimb._core.arrays import Array, move, to_host
from gpuimb._core.types import PerRow, Seed, Table
from gpuimb._inputs.features import numeric_matrix, record_columns
from gpuimb.backend.base import Backend, ClusterStep
from gpuimb.backend.kmeans.assignment import step_to
from gpuimb.backend.matrix import Dense, Matrix
from gpuimb.backend.running import running
from gpuimb.backend.search import Search
from gpuimb.containers import answer_for, open_container

__all__ = ["WKMeans"]

_SEEDING_ROWS = 10_000
_SEEDING_ROUNDS = 64
_NO_SPREAD = 1e-10  # of a sum of squares: what is left under this is rounding


class _Solution(NamedTuple):
    centres: Array
    weights: Array
    labels: Array
    log_objective: float
    n_iter: int


def _initial_centres(backend: Backend, matrix: Matrix, k: int, rng: RandomState) -> Array:
    """k-means++ on a sample. Few centres are each the best of several draws; many come in lots."""
    size = min(len(matrix), max(_SEEDING_ROWS * 32 // max(matrix.shape[1], 32), 4 * k))
    rows = np.arange(size) if size == len(matrix) else np.sort(rng.randint(len(matrix), size=size))
    search = Search(backend, Dense(backend.fetch(matrix, backend.asarray(rows))))
    everyone, lot = backend.xp.arange(size), -(-k // _SEEDING_ROUNDS)

    def distances_to(rows: Array) -> Array:
        return to_host(search.squared_distances(backend.asarray(rows), everyone))

    chosen = [rng.randint(size)]
    nearest = distances_to(np.array(chosen))[0]
    while len(chosen) < k:
        odds = nearest / nearest.sum() if nearest.any() else None
        if lot == 1:
            drawn = rng.choice(size, 2 + int(np.log(k)), p=odds)
            outcomes = np.minimum(distances_to(drawn), nearest)
            best = outcomes.sum(axis=1).argmin()
            chosen.append(drawn[best])
            nearest = outcomes[best]
        else:
            drawn = np.unique(rng.choice(size, min(lot, k - len(chosen)), p=odds))
            chosen.extend(drawn)
            found = search.nearest(everyone, backend.asarray(drawn), 1, keep_self=True)
            nearest = np.minimum(nearest, to_host(found.squared)[:, 0])
    return to_host(search.matrix.gather(np.array(chosen))).astype(np.float64)


class WKMeans(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Feature-weighted k-means (Huang, Ng, Rong and Li, 2005).

    It minimises the sum over rows and features of `w_j ** beta * (x_j - z_j) ** 2`, where z is the
    row's centre and the weights sum to 1. Features that are tight within clusters weigh more.

    Parameters
    ----------
    n_clusters : int
        How many clusters to make.
    beta : float
        The exponent on the weights: over 1, or negative. The nearer to 1, the more the weight
        gathers on one feature. 0 is plain k-means.
    init : "k-means++", "random" or an array of centres
        Where the centres start. k-means++ looks at a sample of about 10,000 rows.
    n_init : int
        How many runs to make from different starts. The best is kept.
    max_iter : int
        The most rounds in one run.
    tol : float
        A run ends when no weight moves by more than this, and the centres' weighted squared shift
        is at most this share of a row's mean weighted squared distance to its centre.
    random_state : int, RandomState or None
        The seed for the starting centres.

    Attributes
    ----------
    cluster_centers_ : ndarray
        Each cluster's centre.
    labels_ : ndarray
        Each row's cluster.
    feature_weights_ : ndarray
        Each column's weight. They sum to 1.
    inertia_ : float
        The sum that is minimised.
    n_iter_ : int
        How many passes or rounds were made.

    >>> X = [[0.0, 5.0], [0.1, -5.0], [100.0, 4.0], [100.1, -4.0]]
    >>> int(WKMeans(2, random_state=0).fit(X).feature_weights_.argmax())
    0
    """

    _rules: ClassVar = {
        "n_clusters": rules.integer(),
        "beta": rules.number(1, 1e6, above=True) | rules.number(-1e6, 0),
        "init": rules.one_of("k-means++", "random") | rules.SEQUENCE,
        "n_init": rules.integer(),
        "max_iter": rules.integer(),
        "tol": rules.number(0),
        "random_state": rules.RANDOM_STATE,
    }

    def __init__(
        self,
        n_clusters: int = 5,
        *,
        beta: float = 8.0,
        init: Any = "k-means++",
        n_init: int = 1,
        max_iter: int = 100,
        tol: float = 1e-4,
        random_state: Seed = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.beta = beta
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Table, y: PerRow = None) -> Self:
        """Cluster the rows of X. `y` is ignored."""
        container = open_container(X)
        matrix = numeric_matrix(container)
        record_columns(self, container)
        with self._running(matrix, self.max_iter) as backend:
            self._fit_on(backend, matrix)
        return self

    def predict(self, X: Table) -> Any:
        """Return each row's cluster, as a NumPy array for host input or a CuPy array."""
        check_is_fitted(self)
        container = open_container(X)
        matrix = numeric_matrix(container)
        if matrix.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {matrix.shape[1]} features, but WKMeans is expecting "
                f"{self.n_features_in_} features as input. Give it the columns it was fitted on."
            )
        fitted_names = list(getattr(self, "feature_names_in_", []))
        if fitted_names and container.names not in (None, fitted_names):
            raise ValueError(f"X's columns differ from those in fit. Give {fitted_names}.")
        with self._running(matrix, 1) as backend:
            factors = self._factors(self.feature_weights_)
            step = self._step(backend, matrix, self.cluster_centers_, factors)
            return answer_for(X, move(step.labels, matrix.device))

    # Inside a sampler, few callers read these, so they leave a device in as few bytes as hold them.
    @cached_property
    def labels_(self) -> Array:
        """Each row's cluster."""
        return self._narrow_labels.astype(np.int32)

    def _running(self, matrix: Matrix, passes: int) -> Any:
        return running("WKMeans", matrix, matrix, 4.0 * passes * len(matrix) * self.n_clusters)

    def _fit_on(
        self, backend: Backend, matrix: Matrix, once_seeded: Callable[[], object] = lambda: None
    ) -> Array:
        """Fit, and return the labels on the back end."""
        rules.check_parameters(self)
        if len(matrix) < self.n_clusters:
            raise ValueError(
                f"n_clusters={self.n_clusters}, but n_samples={len(matrix)}. Lower n_clusters."
            )
        matrix, rng = backend.resident(matrix), check_random_state(self.random_state)
        n_runs = self.n_init if isinstance(self.init, str) else 1
        starts = [self._start(backend, matrix, rng) for _ in range(n_runs)]
        once_seeded()
        runs = (self._solve(backend, matrix, centres) for centres in starts)
        best = min(runs, key=lambda run: run.log_objective)
        self.n_features_in_ = matrix.shape[1]
        self.cluster_centers_, self.feature_weights_ = best.centres, best.weights
        self.__dict__.pop("labels_", None)
        self._narrow_labels = to_host(best.labels.astype(np.min_scalar_type(self.n_clusters)))
        self.n_iter_ = best.n_iter
        with np.errstate(over="ignore"):
            self.inertia_ = float(np.exp(best.log_objective))
        return best.labels

    def _start(self, backend: Backend, matrix: Matrix, rng: RandomState) -> Array:
        if not isinstance(self.init, str):
            centres = np.array(to_host(self.init), np.float64)
            shape = self.n_clusters, matrix.shape[1]
            if centres.shape != shape or not np.isfinite(centres).all():
                raise ValueError(f"init must hold finite centres, in the shape {shape}.")
            return centres
        if self.init == "k-means++":
            return _initial_centres(backend, matrix, self.n_clusters, rng)
        rows = backend.asarray(rng.choice(len(matrix), self.n_clusters, replace=False))
        return to_host(backend.fetch(matrix, rows)).astype(np.float64)

    def _log_factors(self, weights: Array) -> Array:
        """The logarithm of w ** beta, which itself would underflow on wide data."""
        is_used = weights > 0
        return np.where(is_used, self.beta * np.log(np.where(is_used, weights, 1.0)), -np.inf)

    def _factors(self, weights: Array) -> Array:
        """w ** beta, as a share of its largest."""
        logs = self._log_factors(weights)
        return np.exp(logs - logs.max())

    def _weights(self, spreads: Array) -> Array:
        weights = np.ones(len(spreads))
        if self.beta != 0 and spreads.any():
            logs = -np.log(spreads[spreads > 0]) / (self.beta - 1)
            weights[spreads > 0], weights[spreads == 0] = np.exp(logs - logs.max()), 0.0
        return weights / weights.sum()

    def _step(
        self, backend: Backend, matrix: Matrix, centres: Array, factors: Array
    ) -> ClusterStep:
        xp, centres = backend.xp, backend.asarray(np.ascontiguousarray(centres))
        if self.beta == 0:
            step = step_to(backend, matrix, centres)
        else:
            step = backend.cluster_step(matrix, centres, backend.asarray(factors))
        # In one piece, since a device makes the host wait for each.
        table = to_host(xp.concatenate([step.sizes[:, None], step.sums, step.squares], axis=1))
        return ClusterStep(step.labels, table[:, 0], *np.split(table[:, 1:], 2, axis=1))

    def _solve(self, backend: Backend, matrix: Matrix, centres: Array) -> _Solution:
        weights = np.full(matrix.shape[1], 1 / matrix.shape[1])
        n_iter, converged, factors = 0, False, self._factors(weights)
        met_at: dict[int, int] = {}
        backend.progress.start("clustering")
        while n_iter < self.max_iter and not converged:
            _, sizes, sums, squares = self._step(backend, matrix, centres, factors)
            shifts = sums / np.maximum(sizes, 1)[:, None]  # an empty cluster stays where it is
            spreads = (squares - sums * shifts).sum(axis=0)
            spreads[spreads <= _NO_SPREAD * squares.sum(axis=0)] = 0.0
            centres, previous, weights = centres + shifts, weights, self._weights(spreads)
            factors = self._factors(weights)
            moved = np.square(shifts).sum(axis=0) @ factors
            converged = moved <= self.tol * (spreads @ factors) / len(matrix) and (
                np.abs(weights - previous).max() <= self.tol
            )
            n_iter += 1
            # On flags the rounds can go in a circle, and whole laps change nothing.
            lap = n_iter - met_at.setdefault(hash((centres.tobytes(), weights.tobytes())), n_iter)
            n_iter += (self.max_iter - n_iter) // lap * lap if lap and not converged else 0
            backend.progress.advance(1 / self.max_iter)
        last = self._step(backend, matrix, centres, factors)
        with np.errstate(divide="ignore"):
            scaled = np.log(last.squares.sum(axis=0) @ factors)
        log_objective = float(scaled + self._log_factors(weights).max())
        return _Solution(centres, weights, last.labels, log_objective, n_iter)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
