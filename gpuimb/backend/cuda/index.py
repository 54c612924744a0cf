"""The exact search on a GPU: which walks to launch, with which filter. See kernels/walk.cuh.

A first walk uses the fast filter, and gives up the few queries that it cannot serve. A second
answers those in float32, spread over the whole chip. Most counts end near home, so they take short
walks first.
"""

import time
from typing import NamedTuple

import numpy as np

from cpu_fallback.question import Advance, Found, Kind, Question, Tile
from cpu_fallback.threads import spans
from gpuimb._core.arrays import Array, namespace
from gpuimb.backend.cuda import layout
from gpuimb.backend.cuda.launch import Kernel
from gpuimb.backend.cuda.layout import GROUP, Frame, Packed, Placed

_WARPS = 4  # in a block, as in kernels/walk.cuh
_ENDLESS = 2**31 - 1
_FLOAT64_COST = 64  # times float32's, on a desktop card

# By device and row width: whether tensor cores were the faster filter when both were timed.
halves_were_faster: dict[tuple[int, int], bool] = {}


class Tuning(NamedTuple):
    """The search's shape. `python -m benchmarks.gpu_check --tune` sweeps it."""

    halves: bool | None = None  # whether to filter on tensor cores; None decides by the job
    narrowest_for_halves: int = 9  # columns: under this, boxes do the work
    timed_from: int = 2**42  # pairs x columns: such a job repays timing both filters
    branch_tiles: int = 32  # a power of two
    warps_per_sm: int = 32  # wanted, and made up by slicing the references
    ordered_from: int = 2**22  # pairs: fewer do not repay sorting the rows
    patience: int = 2048  # exact distances for a query, beyond its list's needs, in a first walk
    growth: int = 16  # of a count's walks
    # Pairs x columns in float32: a few tenths of a second. No launch is longer, and the host waits
    # between launches, so that Ctrl-C, the progress bar and a desktop's watchdog keep up.
    launch_cells: int = 2**42


class _Asking(NamedTuple):
    """Queries and their answers so far. A slot is a place in these."""

    tile: Tile
    placed: Placed
    found: Found
    bound_keys: Array  # only what sorts before the bound matters
    bound_ids: Array


class CudaIndex:
    is_reusable = True

    def __init__(
        self,
        references: Tile,
        question: Question,
        n_queries: int,
        tuning: Tuning,
        scratch_bytes: int,
        work: Array,
    ) -> None:
        """`work` counts the pairs filtered in half precision, filtered in float32, and measured."""
        self.question, self.tuning, self.scratch_bytes, self.work = (
            question,
            tuning,
            scratch_bytes,
            work,
        )
        self.xp = namespace(references.values)
        self.sign = -1.0 if question.kind == Kind.FARTHEST else 1.0
        sample = layout.sample_of(references)
        references = layout.thinned(references, question, sample)
        self.frame = Frame(sample, question.metric, self.xp)
        self.placed, self.n = Placed(references, self.frame), len(references.rows)
        self.order = self._order_of(self.placed, n_queries, self.n)
        self.references = references.at(self.order)
        self.boxes = self.placed.boxes(self.order, tuning.branch_tiles)
        self.n_visits = 1 << (len(self.boxes[1]) - 1).bit_length()
        self._packed: dict[bool, Packed] = {}

    def _order_of(self, placed: Placed, n_queries: int, n: int) -> Array:
        repays = n_queries > GROUP and n_queries * n >= self.tuning.ordered_from
        return placed.by_nearness() if repays and self.sign > 0 else placed.as_given

    def scan(self, queries: Tile, found: Found, advance: Advance) -> None:
        placed = Placed(queries, self.frame)
        asking = _Asking(queries, placed, found, found.keys[:, -1].copy(), found.ids[:, -1].copy())
        slots = self._order_of(placed, placed.n, self.n)
        halves, n_visits = self._uses_halves(asking, slots), 1
        patience = self.tuning.patience + 32 * self.question.k
        if self.question.kind == Kind.COUNT:
            while n_visits * self.tuning.growth <= self.n_visits and len(slots):
                slots = self._answer(asking, slots, halves, n_visits, patience, advance)
                n_visits *= self.tuning.growth
        for in_halves, most in (halves, patience), (False, _ENDLESS):
            slots = self._answer(asking, slots, in_halves, self.n_visits, most, advance)

    def _uses_halves(self, asking: _Asking, slots: Array) -> bool:
        tuning, width = self.tuning, self.frame.width
        if tuning.halves is not None or width < tuning.narrowest_for_halves:
            return bool(tuning.halves)
        key = int(self.xp.cuda.runtime.getDevice()), self.frame.depth
        if key not in halves_were_faster and len(slots) * self.n * width >= tuning.timed_from:
            few = slots[: max(GROUP, tuning.timed_from // 64 // (self.n * width))]
            seconds = [self._seconds(asking, few, halves) for halves in (True, False)]
            halves_were_faster[key] = seconds[0] <= seconds[1]
        return halves_were_faster.get(key, True)

    def _seconds(self, asking: _Asking, slots: Array, halves: bool) -> float:
        """Of a walk whose answers are thrown away. A shorter one first packs the references."""
        stream, patience = self.xp.cuda.get_current_stream(), self.tuning.patience
        for n_visits in 1, self.n_visits:
            stream.synchronize()
            started = time.perf_counter()
            self._walk(asking, slots, halves, n_visits, patience, keep=False)
        stream.synchronize()
        return time.perf_counter() - started

    def _answer(
        self,
        asking: _Asking,
        slots: Array,
        halves: bool,
        n_visits: int,
        patience: int,
        advance: Advance,
    ) -> Array:
        """Walk for these queries, and return those that are still unanswered."""
        if not len(slots):
            return slots
        cells = self.n * n_visits // self.n_visits * self.frame.width // (8 if halves else 1)
        if patience == _ENDLESS:  # every pair may tie, and be measured
            cells *= _FLOAT64_COST
        size = layout.padded(max(self.tuning.launch_cells // max(cells, 1), 1), GROUP)
        rest = []
        for span in spans(len(slots), size):
            part = slots[span]
            if self.question.kind != Kind.COUNT and self._n_slices(len(part), n_visits) > 1:
                self._walk(asking, part, halves, 1, patience)  # every slice starts from its bound
            rest.append(part[self._walk(asking, part, halves, n_visits, patience)])
            advance(len(part) - len(rest[-1]))
        return rest[0] if len(rest) == 1 else self.xp.concatenate(rest)

    def _n_slices(self, n_queries: int, n_visits: int) -> int:
        n_sms = self.xp.cuda.Device().attributes["MultiProcessorCount"]
        wanted = n_sms * self.tuning.warps_per_sm // -(-n_queries // GROUP)
        affordable = self.scratch_bytes // (n_queries * (16 * self.question.k + 4))
        return int(max(1, min(wanted, affordable, n_visits, 2**15)))

    def _walk(
        self,
        asking: _Asking,
        slots: Array,
        halves: bool,
        n_visits: int,
        patience: int,
        keep: bool = True,
    ) -> Array:
        """Returns a mask of the queries that it left unanswered."""
        xp, (kind, k, _, metric, _), space = self.xp, self.question, self.frame.space
        (values, rows, _, tags), placed, found, *bounds = asking
        if halves not in self._packed:
            self._packed[halves] = self.placed.packed(
                self.order, in_halves=halves, as_queries=False, sign=self.sign
            )
        ours = placed.packed(slots, in_halves=halves, as_queries=True, sign=self.sign)
        n, n_slices = len(slots), self._n_slices(len(slots), n_visits)
        shape = n_slices, n, found.keys.shape[1]
        slices = xp.empty(shape), xp.empty(shape, np.int64), xp.empty(shape[:2], np.int32)
        Kernel("tensor_filter" if halves else "float_filter", "walk", values.dtype).launch(
            (-(-n // (GROUP * _WARPS)), n_slices),
            32 * _WARPS,
            *(values, rows, tags, placed.points, placed.lengths, slots, n, ours.values, ours.sizes),
            *(*self.references, self.n, self._packed[halves].values, ours.depth, *self.boxes),
            *(self.tuning.branch_tiles, n_visits, patience, values.shape[1], metric.n_codes),
            *(metric.group, metric.penalty, int(kind), k, space.scale, layout.GAIN, space.rounding),
            *(space.floor, *bounds, found.counts, *slices, self.work),
        )
        unanswered = xp.empty(n, bool)
        if keep:
            Kernel("prepare", "commit", values.dtype).over(
                n,
                slots,
                n,
                n_slices,
                n_visits == self.n_visits,
                int(kind),
                k,
                *slices,
                *bounds,
                *found,
                unanswered,
            )
        return unanswered
