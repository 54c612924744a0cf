"""The CPU back end: a thin adapter over `cpu_fallback` and scikit-learn."""

from collections.abc import Iterator
from functools import cache
from operator import attrgetter
from typing import Any

import numpy as np
import psutil
import sklearn
from numpy.typing import DTypeLike

from cpu_fallback import cluster, native
from cpu_fallback import rows as row_writer
from cpu_fallback.indexes import choice, table
from cpu_fallback.request import Index, Metric, Request, Rows
from cpu_fallback.threads import usable_cores
from gpuimb._core.accel import real_class
from gpuimb._core.arrays import Array, spans
from gpuimb._core.warn import warn
from gpuimb.backend.base import Backend
from gpuimb.backend.local import LocalBackend
from gpuimb.backend.matrix import Dense, Matrix, Sparse

_FEWEST_TO_BOUND = 8192  # rows of other classes: among fewer, a search costs less than bounding it


def scikit_learn_model(job: str, **parameters: Any) -> Any:
    """A default model.

    Its class is looked up now, so it is intelex's if that has been patched in.
    """
    names = {
        "kmeans": "cluster.KMeans",
        "minibatch_kmeans": "cluster.MiniBatchKMeans",
        "svm": "svm.SVC",
        "forest": "ensemble.RandomForestClassifier",
    }
    return real_class(attrgetter(names[job])(sklearn))(**parameters)


@cache
def _warn_of_no_kernels(obstacle: str) -> None:
    warn(
        f"gpuimb's compiled kernels did not load ({obstacle}), so NumPy does their work: the same "
        "rows, far later. On 64-bit x86 or ARM, installing gpuimb again with pip builds them."
    )


class CpuBackend(LocalBackend):
    name = "cpu"

    def __init__(self) -> None:
        super().__init__()
        self.n_threads: int = self.config["n_threads"] or usable_cores()
        if obstacle := native.why_no_kernels():
            _warn_of_no_kernels(obstacle)

    def memory_available(self) -> int:
        return int(psutil.virtual_memory().available + psutil.swap_memory().free)

    def resident(self, matrix: Matrix) -> Matrix:
        size = len(matrix) * matrix.shape[1] * matrix.dtype.itemsize
        ready = matrix.direct is not None and matrix.device is None
        if ready or matrix.is_sparse or size > self.working_memory:
            return matrix
        return Dense(self.fetch(matrix, slice(0, len(matrix))))

    def allocator(self, n_bytes: int) -> native.Allocate:
        """What to allocate so many bytes with, for a long job: memory, or past the
        budget a file.
        """
        return native.aligned if n_bytes <= self.working_memory // 2 else native.in_a_file

    def at_hand(self, matrix: Matrix) -> tuple[Backend, Matrix]:
        if matrix.direct is not None and matrix.device is None:
            return self, matrix
        row_bytes = matrix.shape[1] * matrix.dtype.itemsize
        values = self.allocator(2 * len(matrix) * row_bytes)(matrix.shape, matrix.dtype)
        for span in spans(len(matrix), self.working_memory // 8 // row_bytes + 1):
            values[span] = self.fetch(matrix, span)
        return self, Dense(values)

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

    def _tile(self, rows: Rows, is_sparse: bool, dtype: DTypeLike) -> Rows:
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
