"""Write output rows straight into their place."""

import numpy as np

from cpu_fallback import compiler
from cpu_fallback.question import Array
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

    if not compiler.pays(f"blend-{out.dtype}-{out.flags.c_contiguous}", out.size * 4e-9):
        run(plain, spans(len(out), max(1, 2**16 // out.shape[1])), n_threads)
        return
    from cpu_fallback.jit_options import frozen
    from cpu_fallback.jit_rows import blend_columns, blend_rows

    def work(span: slice) -> None:
        inputs = frozen(values), frozen(source[span]), frozen(partner[span]), frozen(gap[span])
        if out.flags.c_contiguous:
            blend_rows(*inputs, out[span])
        else:
            blend_columns(*inputs, np.empty((128, out.shape[1]), out.dtype), out[span])

    run(work, _jobs(out), n_threads)
