"""A small, hard job whose answer on a device must be the CPU's, before any user's rows go there."""

from typing import Any

import numpy as np

from cpu_fallback import rows as row_writer
from cpu_fallback.plain import PlainIndex
from cpu_fallback.question import NO_ROW, Found, Kind, Metric, Question, Tile
from gpuimb._core.arrays import Array, on_device, to_host
from gpuimb.backend.cuda.backend import CudaBackend
from gpuimb.backend.cuda.index import CudaIndex

_N_ROWS, _N_QUERIES, _WIDTH, _K = 600, 150, 19, 5


def _hard_rows(dtype: Any) -> Array:
    """Ties, copies, near ties in the last bits, a far group, an outlier and denormal values."""
    rng = np.random.RandomState(0)
    rows = rng.randn(_N_ROWS, _WIDTH).astype(dtype)
    rows[0::6] = rng.randint(2, size=rows[0::6].shape)
    rows[1::12] = rows[1]
    rows[2::6] = 1 + rng.randint(4, size=rows[2::6].shape) * np.finfo(dtype).eps
    rows[3::6, 0] += 3e4
    rows[4::12] *= np.finfo(dtype).smallest_subnormal * 100
    rows[5] *= 1e20
    return rows


def _search_agrees(backend: CudaBackend, values: Array, kind: Kind) -> bool:
    question, everyone = Question(kind, _K, _K + 1, Metric()), np.arange(_N_ROWS)
    references = Tile(values, everyone, everyone, everyone)
    queries = references.at(slice(_N_QUERIES))
    shape, radius = ((_N_QUERIES, 1), 6.0) if kind == Kind.COUNT else ((_N_QUERIES, _K), np.inf)
    expected = Found(np.full(shape, radius), np.full(shape, NO_ROW), np.zeros(_N_QUERIES, np.int64))
    found = Found(*map(backend.asarray, expected))
    index = CudaIndex(Tile(*map(backend.asarray, references)), question, backend.tuning)
    index.scan(Tile(*map(backend.asarray, queries)), found, lambda n: None)
    PlainIndex(references, question).scan(queries, expected, lambda n: None)
    return all(map(np.array_equal, map(to_host, found), expected))


def _blend_agrees(backend: CudaBackend, values: Array) -> bool:
    source = np.arange(_N_ROWS)
    inputs = values, source, np.roll(source, 12), np.linspace(-0.5, 1, _N_ROWS)
    expected, found = np.empty_like(values), backend.xp.empty(values.shape, values.dtype)
    row_writer.blend(*inputs, expected, 1)
    rows, source, partner, gap = map(backend.asarray, inputs)
    backend.blend(rows, source, partner, gap, found)
    return np.array_equal(to_host(found), expected)


def fault_of(device: int) -> str | None:
    """What is wrong with this device, or None."""
    try:
        with on_device(device):
            backend = CudaBackend(device)
            for dtype, kind in (np.float32, Kind.NEAREST), (np.float64, Kind.COUNT):
                values = _hard_rows(dtype)
                if not _search_agrees(backend, values, kind):
                    return f"its {values.dtype} search differs from the CPU's"
                if not _blend_agrees(backend, values):
                    return f"its {values.dtype} interpolation differs from the CPU's"
    except Exception as error:  # the compiler, the driver and CuPy share no narrower base
        cause = " ".join(str(error).split())[:400]
        return f"the kernels cannot be built or run ({type(error).__name__}: {cause})"
    return None
