"""Write output rows straight into their place."""

import numpy as np

from cpu_fallback import native
from cpu_fallback.request import Array
from cpu_fallback.threads import run, spans

_CELLS_PER_JOB = 2**20


def _jobs(out: Array) -> list[slice]:
    return spans(len(out), max(1, _CELLS_PER_JOB * len(out) // max(out.size, 1)))


def take(values: Array, rows: Array | slice, out: Array, n_threads: int) -> None:
    def work(span: slice) -> None:
        if isinstance(rows, slice):
            out[span] = values[rows][span]
        elif values.flags.c_contiguous and values.dtype == out.dtype:
            # "clip" because the default mode buffers; on other layouts take copies all of values.
            np.take(values, rows[span], axis=0, out=out[span], mode="clip")
        else:
            out[span] = values[rows[span]]

    run(work, _jobs(out), n_threads)


def blend(
    values: Array, source: Array, partner: Array, gap: Array, out: Array, n_threads: int
) -> None:
    """source + gap * (partner - source): the difference in the values' dtype, then float64."""

    def plain(span: slice) -> None:
        start, step = values.take(source[span], axis=0), values.take(partner[span], axis=0)
        step -= start
        moved = gap[span, None] * step
        moved += start
        out[span] = moved

    if (kernels := native.kernels()) is None:
        run(plain, spans(len(out), max(1, 2**16 // out.shape[1])), n_threads)
        return
    given = np.require(values, requirements=["C", "A"]), values.shape[1], values.dtype == np.float64
    steps = [step // out.itemsize for step in out.strides]
    assert out.dtype == values.dtype

    def work(span: slice) -> None:
        ends = (np.ascontiguousarray(rows[span], np.int64) for rows in (source, partner))
        gaps = np.ascontiguousarray(gap[span], np.float64)
        kernels.blend(*given, *ends, gaps, len(gaps), out[span], *steps)

    run(work, _jobs(out), n_threads)
