"""Fit an SVM on few of the rows, and still get the one that all of them give.

A row outside the margin has no weight in the solution. So fit on a likely set, add the other rows
that turn out to be inside the margin, and fit again until there is none.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from cpu_fallback.threads import run, single_threaded_blas
from gpuimb._core.arrays import Array, move_sparse, spans, to_host
from gpuimb._core.types import Estimator
from gpuimb.backend.base import Backend
from gpuimb.backend.matrix import Matrix
from gpuimb.backend.search import Search

_NEIGHBOURS, _DRAWN = 2, 300
_NEARLY, _CLEAR = 1.05, 1.1  # margins: under the first a row may soon matter, over the second not
_FAR_OUT = 100.0  # beyond this squared length, float32 cannot be trusted with a row's kernel
_KERNEL_CELLS = 2**18


def _read(matrix: Matrix, rows: Array | slice) -> Any:
    if matrix.is_sparse:
        return move_sparse(matrix.gather_sparse(rows), None)
    return to_host(matrix.gather(rows))


def _centre_and_gamma(matrix: Matrix) -> tuple[Array, float]:
    """scikit-learn's gamma="scale", over all the rows."""
    n, width = matrix.shape
    if matrix.is_sparse:
        stored = _read(matrix, slice(0, n)).data.astype(np.float64)
        variance = np.square(stored).sum() / (n * width) - (stored.sum() / (n * width)) ** 2
        return np.zeros(0), 1 / (width * variance) if variance else 1.0
    centre = matrix.column_totals(lambda rows: rows) / n
    mean = np.float64(centre.mean())
    variance = matrix.column_totals(lambda rows: (rows - mean) ** 2).sum() / (n * width)
    return centre, 1 / (width * variance) if variance else 1.0


class _Margins:
    """For a row of class c, the least of the fitted SVM's decisions for c against another class."""

    def __init__(self, matrix: Matrix, centre: Array, gamma: float) -> None:
        self.matrix, self.centre, self.gamma = matrix, centre, gamma

    def _points(self, rows: Array) -> tuple[Any, Array]:
        """Rows scaled so that the kernel is exp(-squared distance), and their squared lengths."""
        values = _read(self.matrix, rows)
        values = values if self.matrix.is_sparse else values - self.centre
        points = (values * self.gamma**0.5).astype(np.float32)
        return points, row_norms(points, squared=True)

    def learn(self, svm: Estimator, support: Array, codes: Array) -> None:
        points, lengths = self._points(support)
        if self.matrix.is_sparse:
            self.vectors, self.lengths = (2 * points.T).tocsr(), lengths
        else:  # with two more columns, one product gives the whole exponent
            self.vectors = np.c_[2 * points, -lengths, -np.ones_like(lengths)].T.copy()
        weights = svm.dual_coef_
        self.weights = np.abs(weights.toarray() if sparse.issparse(weights) else weights)
        self.codes, n = codes[support], len(svm.classes_)
        self.offsets = np.zeros((n, n))
        self.offsets[np.triu_indices(n, 1)] = svm.intercept_ * (-1 if n == 2 else 1)
        self.offsets -= self.offsets.T

    def of_class(self, code: int) -> Callable[[Array], Array]:
        # Each vector has a weight against every class but its own, in the classes' order.
        others, is_own = np.delete(np.arange(len(self.offsets)), code), self.codes == code
        against = self.weights[
            np.minimum(code - (self.codes < code), len(others) - 1), np.arange(len(is_own))
        ]
        pulls = np.where(is_own, self.weights, -against * (self.codes == others[:, None]))
        pulls = pulls.T.astype(np.float32)

        def margins(rows: Array) -> Array:
            points, lengths = self._points(rows)
            if not self.matrix.is_sparse:
                points = np.c_[points, np.ones_like(lengths), lengths]
            decisions = np.empty((len(rows), len(others)), np.float32)
            for part in spans(len(rows), _KERNEL_CELLS // len(pulls) + 8):
                if self.matrix.is_sparse:
                    kernel = safe_sparse_dot(points[part], self.vectors, dense_output=True)
                    kernel -= lengths[part, None] + self.lengths
                else:
                    kernel = points[part] @ self.vectors
                decisions[part] = np.exp(kernel, out=kernel) @ pulls
            least = (decisions + self.offsets[code, others]).min(axis=1)
            return np.where(lengths < _FAR_OUT, least, 0.0)

        return margins

    def of(self, rows: Array, codes: Array, n_threads: int) -> Array:
        margins = np.empty(len(rows))
        for code in np.unique(codes[rows]):
            places, of_class = np.flatnonzero(codes[rows] == code), self.of_class(code)

            def work(span: slice) -> None:
                margins[places[span]] = of_class(rows[places[span]])  # noqa: B023

            with single_threaded_blas(), np.errstate(over="ignore", invalid="ignore"):
                run(work, spans(len(places), 2**17 // self.matrix.shape[1] + 256), n_threads)
        return margins


def _likely_vectors(backend: Backend, matrix: Matrix, codes: Array) -> Array:
    """The rows of the small classes, the nearest other rows to those, and a few of every class."""
    sizes, xp = np.bincount(codes), backend.xp
    chosen = (sizes <= sizes.max() // 4)[codes]
    small, large = np.flatnonzero(chosen), np.flatnonzero(~chosen)
    if len(small):
        near = Search(backend, matrix).nearest(xp.asarray(small), xp.asarray(large), _NEIGHBOURS)
        chosen[to_host(near.rows)] = True
    chosen[large[:: len(large) // _DRAWN + 1]] = True
    chosen[np.unique(codes, return_index=True)[1]] = True
    return chosen


def fit_svm(svm: Estimator, backend: Backend, matrix: Matrix, codes: Array, labels: Array) -> None:
    """Fit an SVC that has default settings.

    `labels` are what it is taught in place of the codes.
    """
    present, codes = np.unique(codes, return_inverse=True)
    asked = svm.get_params()
    check_random_state(svm.random_state).randint(2**31 - 1)  # as the one full fit would draw
    centre, gamma = _centre_and_gamma(matrix)
    margins, chosen = _Margins(matrix, centre, gamma), _likely_vectors(backend, matrix, codes)
    n_threads = (
        1 if matrix.reads_again or matrix.device is not None else getattr(backend, "n_threads", 1)
    )
    svm.set_params(gamma=gamma, random_state=0)
    was_dropped = np.zeros(len(codes), bool)
    with backend.progress.stage("support vectors") as advance:
        while True:
            chosen |= 2 * chosen.sum() > len(chosen)  # so many leave nothing to save
            rows = np.flatnonzero(chosen)
            svm.fit(_read(matrix, rows), labels[present][codes[rows]])
            support = rows[svm.support_]
            if chosen.all():
                break
            margins.learn(svm, support, codes)
            others = np.delete(np.arange(len(codes)), support)
            found = margins.of(others, codes, n_threads)
            is_new = ~chosen[others]
            if not (found[is_new] < 1).any():
                break
            # A row leaves the set at most once, so the rounds must end.
            dropped = others[(found > _CLEAR) & ~is_new & ~was_dropped[others]]
            chosen[dropped], was_dropped[dropped] = False, True
            is_wanted = is_new & (found < _NEARLY)
            worst_first = others[is_wanted][np.argsort(found[is_wanted], kind="stable")]
            chosen[worst_first[: 3 * len(support) // 4 + _DRAWN]] = True
            advance(1 / 5)
    svm.set_params(**asked).support_ = support.astype(np.int32)
