"""The CPU back end: a thin adapter over `cpu_fallback` and scikit-learn."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cpu_fallback import cluster, exact, search
from cpu_fallback import rows as row_writer
from cpu_fallback.question import Index, Metric, Question, Tile
from cpu_fallback.threads import usable_cores
from gpuimb._core.arrays import Array, spans
from gpuimb.backend.local import LocalBackend
from gpuimb.backend.matrix import Dense, Matrix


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
    return models[job](**parameters)


class CpuBackend(LocalBackend):
    name = "cpu"

    def __init__(self) -> None:
        super().__init__()
        self.n_threads: int = self.config["n_threads"] or usable_cores()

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

    def squared_distances(self, first: Array, second: Array, metric: Metric) -> Array:
        return exact.squared_distances(first, second, metric, self.n_threads)

    def running_sum(self, values: Array, total: Array) -> Array:
        if values.shape[1] < 128:
            return np.cumsum(np.concatenate([total[None], values]), axis=0)[-1]
        total = total.copy()
        for row in values:
            total += row
        return total

    def model(self, job: str, *, sparse: bool = False, **parameters: Any) -> Any:
        return scikit_learn_model(job, **parameters)

    def _index(self, references: Tile, question: Question, n_queries: int, budget: int) -> Index:
        return search.make_index(references, question, n_queries, self.n_threads, self.call_pairs)

    def _scratch_per_query(self, question: Question) -> int:
        return 32

    def _cluster_tiles(self, matrix: Matrix) -> Iterator[tuple[slice, Any]]:
        if not matrix.stays_sparse:
            return super()._cluster_tiles(matrix)
        return ((span, self.fetch_sparse(matrix, span)) for span in spans(len(matrix), 2**16))

    def _cluster_tile(
        self, values: Array, centres: Array, weights: Array | None, labels: Array
    ) -> Array:
        return cluster.cluster_step(values, centres, weights, labels, self.n_threads)
