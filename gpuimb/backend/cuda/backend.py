"""The CUDA back end."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.random import RandomState
from numpy.typing import DTypeLike

from cpu_fallback.categories import width_with_indicators
from cpu_fallback.cluster import sparse_step
from cpu_fallback.request import Index, Kind, Metric, Request, Rows
from gpuimb._core.arrays import Array, joined, n_selected, owners, spans, to_host
from gpuimb.backend.base import (
    HOST_WORKING_MEMORY,
    MIB,
    Backend,
    ClusterStep,
    logger,
    moved,
    stays_sparse,
)
from gpuimb.backend.cpu import CpuBackend, scikit_learn_model
from gpuimb.backend.cuda import cuml_adapter
from gpuimb.backend.cuda.index import NEARBY_ROWS, CudaIndex, LongestOrder, Tuning
from gpuimb.backend.cuda.launch import THREADS, Kernel
from gpuimb.backend.cuda.layout import AXES, CODE_BUCKETS
from gpuimb.backend.cuda.sparse import CudaSparseIndex, SparseRows
from gpuimb.backend.cuda.streaming import stream_draws, stream_tiles
from gpuimb.backend.local import LocalBackend
from gpuimb.backend.matrix import Dense, Matrix, row_spans

_SMALLEST_BUDGET = MIB // 16
_CLUSTER_CELLS = 2**32  # rows x centres x columns in a launch: 0.2 s on a slow card, by estimate

without_tensor_cores: dict[int, str] = {}  # devices whose self-check ruled those out, and why


class CudaBackend(LocalBackend):
    tuning: ClassVar[Tuning] = Tuning()

    def __init__(self, device: int) -> None:
        self.device, self.name = device, f"cuda:{device}"
        super().__init__()
        self._clustered: dict[Matrix, SparseRows] = {}  # sorting by column serves every pass
        self._longest_order = LongestOrder()

    @cached_property
    def work(self) -> Array:
        """Pairs filtered on tensor cores, filtered in float32, and measured in float64."""
        return self.xp.zeros(3, np.uint64)

    def finish(self) -> None:
        super().finish()
        self._longest_order = LongestOrder()

    def meanwhile(self, function: Callable[[], Any]) -> Callable[[], Any]:
        thread = ThreadPoolExecutor(1)
        future = thread.submit(function)
        thread.shutdown(wait=False)
        return future.result

    def draws(self, rng: RandomState, high: int, n: int) -> Callable[[], tuple[Array, Array]]:
        return self.meanwhile(stream_draws(rng, high, n))

    @property
    def working_memory(self) -> int:
        if self.config["working_memory"] is not None:
            return int(self.config["working_memory"] * MIB)
        free = self.xp.cuda.runtime.memGetInfo()[0] + self.xp.get_default_memory_pool().free_bytes()
        # An RMM pool hides its free memory from both figures, hence the floor.
        return max(int(free) // 4, HOST_WORKING_MEMORY)

    def memory_available(self) -> int:
        """The device's whole memory, since what the driver calls used may be free in a pool."""
        return int(self.xp.cuda.runtime.memGetInfo()[1])

    def resident(self, matrix: Matrix) -> Matrix:
        size = len(matrix) * matrix.shape[1] * matrix.dtype.itemsize
        if self._in_place(matrix, matrix.dtype) or matrix.is_sparse or size > self.working_memory:
            return matrix
        try:
            values = self.xp.empty(matrix.shape, matrix.dtype)
            for span in row_spans(*matrix.shape, self.device):
                values[span] = self.fetch(matrix, span)
        except MemoryError:  # it can still be read in tiles
            return matrix
        return Dense(values)

    def at_hand(self, matrix: Matrix) -> tuple[Backend, Matrix]:
        matrix = self.resident(matrix)
        return self, self._on_host().at_hand(matrix)[1] if matrix.reads_again else matrix

    def finds_nearby_quickly(self, matrix: Matrix, n_references: int) -> bool:
        return n_references > 8 * NEARBY_ROWS and not matrix.stays_sparse

    def _search(self, request: Request) -> None:
        if stays_sparse(request) and request.references.source.device is None:
            self._on_host().search(on_host := moved(request, None))
            request.put(slice(None), moved(on_host, self.device).found)
            return
        budget, counts = self.working_memory, request.found.counts.copy()
        if None in (request.queries.source.device, request.references.source.device):
            budget = min(budget, 8 * self.host_memory)  # tiles pass through pinned host memory
        while budget >= _SMALLEST_BUDGET or budget == self.working_memory:
            try:
                return self._search_within(request, budget)
            except MemoryError:
                budget, self._kept = budget // 4, []
            request.found.counts[...] = counts  # a list takes no row twice, so it can stay
            self.xp.get_default_memory_pool().free_all_blocks()
            logger.info("Out of GPU memory: retrying with %.1f MiB of tiles", budget / MIB)
        needed = len(request.queries.ids) * (16 * request.k + 8) + _SMALLEST_BUDGET
        raise MemoryError(
            f"The GPU is out of memory even with the smallest tiles: the search needs "
            f"{needed / MIB:,.1f} MiB free for its answers. Free some, or leave X on the host, "
            "from where it is streamed, and read the output with sampler.plan(X, y).batches(...)."
        )

    def _on_host(self) -> CpuBackend:
        """A CPU back end that shares this call's progress bar, for work that is better
        done there.
        """
        backend = CpuBackend()
        backend.progress = self.progress
        return backend

    def cluster_step(
        self, matrix: Matrix, centres: Array, weights: Array | None, labels: Array | None = None
    ) -> ClusterStep:
        if not matrix.stays_sparse or matrix.device is not None:
            return super().cluster_step(matrix, centres, weights, labels)
        step = self._on_host().cluster_step(matrix, *map(to_host, (centres, weights, labels)))
        return ClusterStep(*map(self.asarray, step))

    def take(self, values: Array, rows: Array | slice, out: Array) -> None:
        if isinstance(rows, slice):
            out[...] = values[rows]
            return
        for span in row_spans(len(out), out.size // max(len(out), 1), self.device):
            out[span] = values[rows[span]]

    def blend(self, values: Array, source: Array, partner: Array, gap: Array, out: Array) -> None:
        xp, width = self.xp, values.shape[1]
        if not out.flags.c_contiguous:
            for span in row_spans(len(out), width, self.device):
                part = xp.empty(out[span].shape, out.dtype)
                self.blend(values, source[span], partner[span], gap[span], part)
                out[span] = part
            return
        block_rows = max(1, 8 * THREADS // width)
        Kernel("rows", "blend_rows", values.dtype).launch(
            (-(-len(out) // block_rows),),
            THREADS,
            *(values, *map(xp.ascontiguousarray, (source, partner, gap))),
            *(len(out), width, block_rows, out),
        )

    def _dense_pair(self, matrix: Matrix, first: Array, second: Array) -> list[Array]:
        if not matrix.is_sparse or matrix.shape[1] <= 1024:
            return [self.fetch(matrix, first), self.fetch(matrix, second)]
        # Columns that are empty in all these rows add nothing to any distance.
        xp, both = self.xp, self.fetch_sparse(matrix, joined([first, second]))
        used, columns = xp.unique(both.indices, return_inverse=True)
        dense = xp.zeros((both.shape[0], max(len(used), 1)), both.dtype)
        dense[owners(xp.diff(both.indptr)), columns] = both.data
        return [dense[: len(first)], dense[len(first) :]]

    def squared_distances(
        self, matrix: Matrix, first: Array, second: Array, metric: Metric
    ) -> Array:
        first, second = self._dense_pair(matrix, first, second)
        out = self.xp.empty((len(first), len(second)), np.float64)
        Kernel("rows", "distance_table", first.dtype).over(
            out.size,
            *(first, len(first), self.xp.ascontiguousarray(second.T), len(second), first.shape[1]),
            *(metric.n_codes, metric.group, metric.penalty, out),
        )
        return out

    def running_sum(self, values: Array, total: Array) -> Array:
        total = total.copy()
        Kernel("rows", "running_sum", values.dtype).over(len(total), values, *values.shape, total)
        return total

    def model(self, job: str, *, sparse: bool = False, **parameters: Any) -> Any:
        if cuml_adapter.supplies(job, self.config["engine"], self.device, sparse=sparse):
            return cuml_adapter.model(job, **parameters)
        if not job.endswith("kmeans"):
            logger.info("Without cuML, the %s is fitted by scikit-learn on the host", job)
        return scikit_learn_model(job, **parameters)

    def _index(self, request: Request) -> Index:
        tuning = self.tuning
        if hasattr(request.references.source, "indptr"):
            return CudaSparseIndex(request.references, tuning.turn_seconds)
        if self.device in without_tensor_cores:
            tuning = tuning._replace(float16=False)
        index = CudaIndex(request, tuning, self.work, self._longest_order)
        plain = request.kind == Kind.NEAREST and request.metric.is_euclidean
        if self.config["engine"] == "cuml" and cuml_adapter.wanted("cuml") and plain:
            return cuml_adapter.CumlIndex(index, request.k)
        return index

    def _scratch_per_query(self, request: Request) -> int:
        return 4 * AXES + 176

    def _bytes_per_row(self, matrix: Matrix, request: Request, dtype: DTypeLike) -> int:
        if stays_sparse(request):
            return super()._bytes_per_row(matrix, request, dtype)
        width, metric = matrix.shape[1], request.metric
        spread = 14 * width_with_indicators(width, metric, CODE_BUCKETS) if metric.n_codes else 0
        return super()._bytes_per_row(matrix, request, dtype) + 2 * width + spread + 64

    def _tiles(
        self, rows: Rows, parts: list[slice], request: Request, dtype: DTypeLike
    ) -> Iterator[Rows]:
        if rows.source.device is not None or stays_sparse(request):
            yield from super()._tiles(rows, parts, request, dtype)
            return
        for part, values in zip(parts, stream_tiles(rows, parts, dtype), strict=True):
            positions = self.xp.arange(len(values), dtype=np.int64)
            yield rows.at(part)._replace(source=values, positions=positions)

    def _cluster_tiles(self, matrix: Matrix) -> Iterator[tuple[slice, Any]]:
        if not matrix.stays_sparse:
            return super()._cluster_tiles(matrix)
        everything = slice(0, len(matrix))
        if matrix not in self._clustered:
            self._clustered = {matrix: SparseRows(self.fetch_sparse(matrix, everything))}
        return iter([(everything, self._clustered[matrix])])

    def _cluster_tile(
        self, values: Any, centres: Array, weights: Array | None, labels: Array
    ) -> Array:
        if isinstance(values, SparseRows):
            return sparse_step(values, centres, weights, labels, self.xp)
        n, width = values.shape
        shared = values, n, width, centres, len(centres)
        for span in spans(n if weights is not None else 0, _CLUSTER_CELLS // centres.size + 1):
            Kernel("cluster", "assign_clusters", values.dtype).over(
                n_selected(span), values[span], n_selected(span), *shared[2:], weights, labels[span]
            )
        n_stripes = max(1, min(n // 64, 2**17 // width, 2**21 // centres.size))
        sums = self.xp.zeros((n_stripes, 2, *centres.shape))
        Kernel("cluster", "sum_clusters", values.dtype).over(
            n_stripes * width, *shared, labels, n_stripes, sums
        )
        return sums.sum(axis=0)


class HostBlending(CudaBackend):
    """Keeps rows on a device without launching any of our kernels there."""

    def blend(self, values: Array, source: Array, partner: Array, gap: Array, out: Array) -> None:
        for span in row_spans(len(out), values.shape[1] // 16, None):
            ends = to_host(values[self.xp.concatenate([source[span], partner[span]])])
            new, rows = np.empty(out[span].shape, out.dtype), np.arange(len(ends) // 2)
            CpuBackend().blend(ends, rows, rows + len(rows), to_host(gap[span]), new)
            out[span] = self.asarray(new)
