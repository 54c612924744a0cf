"""The exact search on a GPU: which sweeps to launch, with which filter. See kernels/sweep.cuh.

The fast filter goes first, and gives up the few queries that it cannot serve. The float32 filter
then answers those. Either works in stages, from a query's own region outward, so that its limit is
tight, or its count full, before it meets most of the references.
"""

import time
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cpu_fallback.request import Advance, Found, Kind, Request, Rows
from gpuimb._core.arrays import Array, namespace
from gpuimb.backend.cuda import layout
from gpuimb.backend.cuda.launch import Kernel, Turns
from gpuimb.backend.cuda.layout import TILE, Frame, Packed, Placed, Splits

NEARBY_ROWS = 1024  # at least, that a search for nearby rows looks through
_ENDLESS = 2**31 - 1
_MOST_REGION_CELLS = 2**19  # a turn cannot end inside a region, where every pair may be measured
_RECORD_WORDS, _N_MEASURED = 20, 12  # of a Query and a Group, as in kernels/queries.cuh

_CLEARLY = 1.5  # times as fast: what the float32 filter must be, twice over, to be chosen

# The devices and row widths at which tensor cores have been timed, and were not clearly slower.
float16_has_won: set[tuple[int, int]] = set()


class Tuning(NamedTuple):
    """The search's shape. `python -m benchmarks.gpu_check --tune` tries others."""

    float16: bool | None = None  # whether to filter on tensor cores; None decides by the job
    narrowest_for_float16: int = 9  # columns: under this, boxes do the work
    timed_from: int = 2**42  # pairs x columns: such a job repays timing both filters
    timed_queries: int = 2**13  # in each timing: fewer would leave most of a card idle
    region_bits: int | None = None  # a region has 2 to this many tiles, at most 32
    stage_bits: int = 3  # each stage covers 2 to this many times the regions of the last
    blocks_per_sm: int = 64  # wanted, and made up by slicing the queries
    fewest_groups: int = 32  # of queries in a slice, since its last seats are not filled
    ordered_from: int = 2**22  # pairs: fewer do not repay sorting the rows
    patience: int = 2048  # exact distances for a query, beyond its usual needs
    turn_seconds: float = 0.2  # Windows resets a display card after 2


class _Filter(NamedTuple):
    file: str
    threads: int
    seats: int
    depth: int = 0  # where that is compiled in


class LongestOrder:
    """The longest list of rows that a call has sorted by nearness, since it may be searched again.

    Queries may come in any order, so reusing one is safe whatever the rows hold.
    """

    def __init__(self) -> None:
        self._ids: Any = ()
        self._order: Array | None = None

    def keep(self, ids: Array, order: Array) -> None:
        if len(ids) > len(self._ids):
            self._ids, self._order = ids, order

    def of(self, ids: Any) -> Array | None:
        is_same = len(ids) == len(self._ids) > 0 and ids.data.ptr == self._ids.data.ptr
        return self._order if is_same else None


class CudaIndex:
    name = "CUDA"
    is_reusable = True

    def __init__(self, request: Request, tuning: Tuning, work: Array, longest: LongestOrder):
        """`work` counts the pairs filtered in half precision, filtered in float32, and measured."""
        self.tuning, self.work, self.xp = tuning, work, namespace(request.references.source)
        self.longest = longest
        sample = layout.sample_of(request.references)
        references = layout.without_later_copies(request, sample)
        self.frame = Frame(sample, request.metric, request.kind == Kind.FARTHEST, self.xp)
        self.placed, self.n = Placed(references, self.frame), len(references.ids)
        self.order, self.splits = self._ordered(self.placed, references, len(request.queries.ids))
        self.references = references.at(self.order)
        self.region_bits = self._region_bits(request.list_length)
        self.boxes = self.placed.boxes(self.order, 1 << self.region_bits)
        self._packed: dict[bool, Packed] = {}

    def _region_bits(self, k: int) -> int:
        """The log of a region's size.

        Fewer queries reach a small one, but each considers them all.
        """
        if self.tuning.region_bits is not None:
            return self.tuning.region_bits
        most = (_MOST_REGION_CELLS // (TILE * max(self.frame.width, k))).bit_length() - 1
        return max(min(max(((self.n // TILE).bit_length() - 7) // 2, 1), 5, most), 0)

    def _ordered(self, placed: Placed, rows: Rows, n_queries: int) -> tuple[Array, Splits]:
        repays = n_queries > 64 and n_queries * self.n >= self.tuning.ordered_from
        order, splits = placed.ordered(by_nearness := repays and self.frame.sign > 0)
        if by_nearness:
            self.longest.keep(rows.ids, order)
        return order, splits

    def _stages(self, kind: Kind, k: int, n_groups: int) -> list[tuple[int, int]]:
        """Each sweep's `stage_from` and `stage_bits`, chosen so that later ones keep the threads
        busy.
        """
        if kind == Kind.NEARBY:
            return [(0, max((NEARBY_ROWS // TILE).bit_length() - 1 - self.region_bits, 0))]
        n_regions, stages, bits = len(self.boxes[1]), [(0, 0)], 0
        last, least = (n_regions - 1).bit_length(), (n_regions // n_groups).bit_length()
        # A stage's regions all start from the same limit, so about k rows of each pass the filter.
        longest = (self.tuning.patience // (2 * k)).bit_length() - 1
        while bits < last:
            after = bits + max(self.tuning.stage_bits, min(least - bits, longest))
            stages.append((1 << bits, bits := last if after >= last - 1 else after))
        return stages

    def scan(self, request: Request, advance: Advance) -> None:
        """Answer the request. A slot, below, is a query's place in it."""
        placed, counts = Placed(request.queries, self.frame), request.found.counts.copy()
        if (slots := self.longest.of(request.queries.ids)) is None:
            slots = self._ordered(placed, request.queries, placed.n)[0]
        float16 = self._uses_float16(request, placed, slots)
        if len(slots := self._sweep(request, placed, slots, float16, advance)):
            request.found.counts[slots] = counts[slots]
            self._sweep(request, placed, slots, False, lambda n: None)

    def _uses_float16(self, request: Request, placed: Placed, slots: Array) -> bool:
        tuning, width = self.tuning, self.frame.width
        if tuning.float16 is not None or width < tuning.narrowest_for_float16:
            return bool(tuning.float16)
        key = int(self.xp.cuda.runtime.getDevice()), self.frame.depth
        stride = len(slots) // tuning.timed_queries
        is_large = stride >= 16 and len(slots) * self.n * width >= tuning.timed_from
        if key in float16_has_won or not is_large or request.kind == Kind.NEARBY:
            return True
        # Float32 can be ten times slower, and tensor cores seldom lose by much. So they get the
        # benefit of any doubt, and a verdict against them holds for this one search.
        seconds = partial(self._seconds, request, placed, slots[::stride].copy())
        if all(_CLEARLY * seconds(False) < seconds(True) for _ in range(2)):
            return False
        float16_has_won.add(key)
        return True

    def _seconds(self, request: Request, placed: Placed, slots: Array, float16: bool) -> float:
        """Time a sweep whose answers are thrown away, after one query has paid for compiling."""
        for some in slots[:1], slots:
            trial = request._replace(found=Found(*(array.copy() for array in request.found)))
            self.xp.cuda.get_current_stream().synchronize()
            started = time.perf_counter()
            self._sweep(trial, placed, some, float16, lambda n: None)
        return time.perf_counter() - started

    def _filter(self, float16: bool) -> _Filter:
        if not float16:
            return _Filter("float_filter", 32, 64)
        if self.frame.depth > layout.DEEPEST_NARROW:
            return _Filter("wide_filter", 256, 256)
        return _Filter("narrow_filter", 128, 256, self.frame.depth)

    def _grid(self, n_groups: int) -> tuple[int, int]:
        n_sms = self.xp.cuda.Device().attributes["MultiProcessorCount"]
        n_regions, tuning = len(self.boxes[1]), self.tuning
        wanted = n_sms * tuning.blocks_per_sm // n_regions
        return n_regions, max(1, min(wanted, n_groups // tuning.fewest_groups, 2**15))

    def _sweep(
        self, request: Request, placed: Placed, slots: Array, float16: bool, advance: Advance
    ) -> Array:
        """Answer these queries, and return those that the filter gave up."""
        kind, k, metric, (values, rows, _, tags), _, found, *_ = request
        xp, frame = self.xp, self.frame
        if float16 not in self._packed:
            self._packed[float16] = self.placed.packed(
                self.order, in_float16=float16, as_queries=False
            )
        ours, theirs = (
            placed.packed(slots, in_float16=float16, as_queries=True),
            self._packed[float16],
        )
        chosen, n = self._filter(float16), len(slots)
        patience = (
            min(self.tuning.patience + 32 * min(k, self.n) + self.n // 256, 2**30)
            if float16
            else _ENDLESS
        )
        terms = (
            *(
                patience,
                values.shape[1],
                metric.n_codes,
                metric.group,
                metric.penalty,
                int(kind),
                k,
            ),
            *(ours.depth, frame.space.scale, layout.GAIN, frame.lift),
            *(frame.space.rounding, frame.space.floor),
        )
        queries, groups = (
            xp.empty((size, _RECORD_WORDS), np.int32) for size in (n, -(-n // chosen.seats))
        )
        grid, turns = self._grid(len(groups)), Turns(self.tuning.turn_seconds)
        stages = self._stages(kind, k, len(groups))
        cursors = xp.zeros((len(stages), grid[0] * grid[1]), np.int32)
        open_queries, describe_groups, sweep = (
            Kernel(chosen.file, name, values.dtype, chosen.depth)
            for name in ("open_queries", "describe_groups", "sweep")
        )
        open_queries.over(
            n,
            *(slots, n, placed.points, placed.lengths, ours.sizes, found.keys, found.ids),
            *(*self.splits, self.n, *terms, queries, turns.state),
        )

        def launch() -> None:
            for stage, own_cursors in zip(stages, cursors, strict=True):
                describe_groups.over(len(groups), queries, n, groups)
                sweep.launch(
                    grid,
                    chosen.threads,
                    *(values, rows, tags, queries, groups, n, ours.values, ours.sizes),
                    *(*self.references, self.n, theirs.values, *self.boxes),
                    *(self.region_bits, *terms, *found, self.work, *stage),
                    *(own_cursors, turns.state, turns.nanoseconds),
                )

        n_steps = len(stages) * grid[0] * len(groups)
        if turns.run(launch, n_steps, lambda share: advance(share * n)):
            return slots[queries[:, _N_MEASURED] > patience]
        return slots[:0]
