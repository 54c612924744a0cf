"""Meet every pair through a product of rows: for wide rows, few queries, and farthest rows.

The rows are float32, or rounded to bytes where that is sharp enough. kernels/products.h has the
loops, and the bounds.
"""

from functools import partial

import numpy as np

from cpu_fallback import native
from cpu_fallback.indexes.space import Space
from cpu_fallback.native import LANES, Kernels, aligned
from cpu_fallback.request import Advance, Array, Kind, Request
from cpu_fallback.threads import run_spans

_COLUMNS_AT_ONCE = 8  # of bytes
MOST_BYTES = 2**31 // (255 * 128) // _COLUMNS_AT_ONCE * _COLUMNS_AT_ONCE  # or a sum could overflow
_CELLS_PER_JOB = 2**33  # of queries x references x words: under a second
_N_PROBES = 16


def columns_if_sharp(kernels: Kernels, sample: Array, space: Space, rank: int) -> Array | None:
    """The columns to round to bytes, or None if that would let too many rows through.

    A query's list is expected to end at about its `rank`-th nearest row of the sample.
    """
    if len(sample) < 4 * rank + 64:
        return None
    placed = np.clip((sample - space.centre) * space.scale, -1e6, 1e6).astype(np.float32)
    squares, probes = np.square(placed), slice(None, None, len(placed) // _N_PROBES)
    norms, energies = squares.sum(axis=1), squares.mean(axis=0)
    # Not by BLAS, whose threads would go on spinning on the cores that the search needs.
    table = norms + norms[probes, None] - 2 * np.einsum("ij,kj->ik", placed[probes], placed)
    reach, order = np.partition(table, rank, axis=1)[:, rank], energies.argsort()
    n_dropped = np.searchsorted(np.cumsum(energies[order]), np.sort(reach)[len(reach) // 2] / 64)
    n_kept = -(-max(len(order) - n_dropped, 1) // _COLUMNS_AT_ONCE) * _COLUMNS_AT_ONCE
    columns = np.sort(order[-min(n_kept, MOST_BYTES) :])
    # Each row's share of the error, as the kernel will find it if rounding errors are even.
    kernels.largest_byte(largest := np.zeros(1, np.int64))
    kept, weight = squares[:, columns], 1.125 * (largest[0] + 1)
    own, moved = kept.sum(axis=1), kept.max(axis=1) / largest[0] ** 2 * len(columns) / 12
    errors = own / weight + moved * weight + norms - own
    n_passing = (table - errors <= (reach + errors[probes])[:, None]).sum(axis=1).mean()
    return columns if n_passing - rank < len(sample) / 32 else None


class PanelIndex:
    is_reusable = True

    def __init__(
        self,
        kernels: Kernels,
        request: Request,
        space: Space,
        byte_columns: Array | None,
        n_threads: int,
    ) -> None:
        self.kernels, self.space, self.n_threads = kernels, space.record(), n_threads
        self.name = "floats" if byte_columns is None else "bytes"
        self.references = request.references.at(self._meeting_order(request))
        n_panels, width = -(-len(self.references.ids) // LANES), len(space.centre)
        n_kept = 0 if byte_columns is None else len(byte_columns)
        n_words = -(-n_kept // _COLUMNS_AT_ONCE) * 2 or width
        self.panels = native.Panels(
            words=aligned((n_panels, n_words, LANES), np.int32),
            scales=aligned((n_panels, 2, LANES), np.float32),
            errors=np.empty(n_panels * LANES),
            kept=byte_columns,
            n_kept=n_kept,
            n_words=n_words,
        )
        no_queries = request.for_queries(slice(0))._replace(queries=self.references.at(slice(0)))
        fill = partial(kernels.fill_panels, self._record(no_queries), self.space, self.panels)
        run_spans(fill, n_panels, max(1, 2**13 // width), n_threads)

    def _record(self, request: Request) -> object:
        return native.request_record(request, native.rows_record(self.references))

    def _meeting_order(self, request: Request) -> Array:
        """In a scattered order a list's limit tightens quickly, however the data was sorted.

        A count ends soonest among the rows nearest the centre, which are near the most queries.
        """
        n = len(request.references.ids)
        if request.kind != Kind.COUNT:
            n_runs = -(-n // 16)  # neighbours in memory stay together, to be read quickly
            runs = np.argsort(np.arange(n_runs) * 0.6180339887498949 % 1)
            order = (16 * runs[:, None] + np.arange(16)).ravel()
            return order[order < n]
        lengths, rows = np.empty(n), native.rows_record(request.references)
        measure = partial(self.kernels.squared_lengths, self.space, rows, lengths)
        run_spans(measure, n, max(1, 2**19 // self.space.width), self.n_threads)
        return lengths.argsort()

    def scan(self, request: Request, advance: Advance) -> None:
        n, n_cells = len(request.queries.ids), len(self.references.ids) * self.panels.n_words
        n_jobs = -(-n // int(np.clip(_CELLS_PER_JOB // n_cells, 16, 512)))
        size = -(-n // (-(-n_jobs // self.n_threads) * self.n_threads))
        search = partial(self.kernels.search_panels, self._record(request), self.space, self.panels)
        run_spans(search, n, -(-size // 4) * 4, self.n_threads, advance)
