"""The CPU back end: a thin adapter over `cpu_fallback` and scikit-learn."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from cpu_fallback import cluster, native
from cpu_fallback import rows as row_writer
from cpu_fallback.indexes import choice, table
from cpu_fallback.request import Index, Metric, Request, Rows
from cpu_fallback.threads import usable_cores
from gpuimb._core.accel import real_class
from gpuimb._core.arrays import Array, spans
from gpuimb._core.warn import warn
from gpuimb.backend.local import LocalBackend
from gpuimb.backend.matrix import Dense, Matrix, Sparse

_FEWEST_TO_BOUND = 8192  # rows of other classes: among fewer, a search costs less than bounding it


def scikit_learn_model(job: str, **parameters: Any) -> Any:
    from sklearn.cluster import KMeans, MiniBatchKMeans
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.svm import SVC

    models = {
        "kmeans": KMeans,
        "minibatch_kmeans": MiniBatchKMeans,
        "svm": SVC,
        "forest": RandomForestClassifier,
    }
    return real_class(models[job])(**parameters)


@cache
def _warn_of_no_kernels(obstacle: str) -> None:
    warn(
        f"gpuimb's compiled kernels did not load ({obstacle}), so NumPy does their work: the same "
        "rows, far later. Install gpuimb again with pip, which builds them."
    )


class CpuBackend(LocalBackend):
    name = "cpu"

    def __init__(self) -> None:
        super().__init__()
        self.n_threads: int = self.config["n_threads"] or usable_cores()
        if obstacle := native.why_no_kernels():
            _warn_of_no_kernels(obstacle)

    def memory_available(self) -> int:
        import psutil

        return int(psutil.virtual_memory().available + psutil.swap_memory().free)

    def resident(self, matrix: Matrix) -> Matrix:
        size = len(matrix) * matrix.shape[1] * matrix.dtype.itemsize
        ready = matrix.direct is not None and matrix.device is None
        if ready or matrix.is_sparse or size > self.working_memory:
            return matrix
        return Dense(self.fetch(matrix, slice(0, len(matrix))))

    def take(self, values: Array, rows: Array | slice, out: Array) -> None:
        row_writer.take(values, rows, out, self.n_threads)

    def blend(self, values: Array, source: Array, partner: Array, gap: Array, out: Array) -> None:
        row_writer.blend(values, source, partner, gap, out, self.n_threads)

    def squared_distances(
        self, matrix: Matrix, first: Array, second: Array, metric: Metric
    ) -> Array:
        is_sparse = matrix.stays_sparse and metric.is_euclidean
        ours, theirs = (
            self._tile(Rows.of(matrix, r), is_sparse, matrix.dtype) for r in (first, second)
        )
        return table.squared_distances(ours, theirs, metric, self.n_threads)

    def running_sum(self, values: Array, total: Array) -> Array:
        if values.shape[1] < 128:
            return np.cumsum(np.concatenate([total[None], values]), axis=0)[-1]
        total = total.copy()
        for row in values:
            total += row
        return total

    def model(self, job: str, *, sparse: bool = False, **parameters: Any) -> Any:
        return scikit_learn_model(job, **parameters)

    def finds_nearby_quickly(self, matrix: Matrix, n_references: int) -> bool:
        has_tree = native.kernels() is not None and matrix.shape[1] <= choice.TREE_WIDTH
        return has_tree and n_references > _FEWEST_TO_BOUND

    def _index(self, request: Request) -> Index:
        return choice.make_index(request, self.n_threads)

    def _scratch_per_query(self, request: Request) -> int:
        return 96

    def _tile(self, rows: Rows, is_sparse: bool, dtype: Any) -> Rows:
        matrix = rows.source
        if (
            is_sparse
            and isinstance(matrix, Sparse)
            and matrix.device is None
            and matrix.csr.dtype == dtype
        ):
            return rows._replace(source=matrix.csr)
        return super()._tile(rows, is_sparse, dtype)

    def _cluster_tiles(self, matrix: Matrix) -> Iterator[tuple[slice, Any]]:
        if not matrix.stays_sparse:
            return super()._cluster_tiles(matrix)
        return ((span, self.fetch_sparse(matrix, span)) for span in spans(len(matrix), 2**16))

    def _cluster_tile(
        self, values: Array, centres: Array, weights: Array | None, labels: Array
    ) -> Array:
        return cluster.cluster_step(values, centres, weights, labels, self.n_threads)
