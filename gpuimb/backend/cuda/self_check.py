"""A small, hard job whose answer on a device must be the CPU's, before any user's rows go there."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

from cpu_fallback.indexes.choice import make_index
from cpu_fallback.request import Found, Kind, Metric, Request, Rows
from gpuimb._core.arrays import Array, Device, move, namespace_on, on_device, to_host
from gpuimb._core.cuda_memory import is_out_of_memory
from gpuimb.backend.cuda.backend import CudaBackend, without_tensor_cores
from gpuimb.backend.cuda.index import CudaIndex, LongestOrder, Tuning
from gpuimb.backend.cuda.launch import Kernel

_K, _N_BLENDED = 3, 600
_LOSS_PER_PRODUCT = 2.0**-21  # as in kernels/layout.cuh
_JOBS = (np.float32, Kind.NEAREST), (np.float64, Kind.COUNT)
# Queries, rows and columns, for each tensor filter. They are so many that blocks contend for lists,
# candidates go round their ring, and the queries are cut into slices.
_SHAPES = {np.float32: (1000, 8000, 19), np.float64: (300, 1000, 67)}
# So that even these rows are sorted and shared among many blocks, and some queries are given up.
_TUNING = Tuning(region_bits=1, fewest_groups=1, ordered_from=0, patience=0)


@cache
def _hard_rows(dtype: type[Any]) -> Array:
    """Ties, copies, near ties in the last bits, a far group, an outlier and denormal values."""
    rng = np.random.RandomState(0)
    rows = rng.randn(*_SHAPES[dtype][1:]).astype(dtype)
    rows[0::6] = rng.randint(2, size=rows[0::6].shape)
    rows[1::12] = rows[1]
    rows[2::6] = 1 + rng.randint(4, size=rows[2::6].shape) * np.finfo(dtype).eps
    rows[3::6, 0] += 300
    rows[4::12] *= np.finfo(dtype).smallest_subnormal * 100
    rows[5] *= 1e20
    return rows


def _request(dtype: Any, kind: Kind, device: Device) -> Request:
    xp, is_count = namespace_on(device), kind == Kind.COUNT
    n, n_rows, _ = _SHAPES[dtype]
    rows = Rows.of(move(_hard_rows(dtype), device), xp.arange(n_rows))
    found = Found.blank(n, 1 if is_count else _K, xp, xp.full(n, 40.0) if is_count else None)
    return Request(kind, _K, Metric(), rows.at(slice(n)), rows, found)


@cache
def _expected(dtype: type[Any], kind: Kind) -> Found:
    request = _request(dtype, kind, None)
    make_index(request, 1).scan(request, lambda n: None)
    return request.found


def searches(backend: CudaBackend, float16: bool) -> Iterator[tuple[Request, Found]]:
    """Some hard searches, each as the device answered it and as the CPU did."""
    for dtype, kind in _JOBS:
        request = _request(dtype, kind, backend.device)
        index = CudaIndex(request, _TUNING._replace(float16=float16), backend.work, LongestOrder())
        index.scan(request, lambda n: None)
        yield request, _expected(dtype, kind)


def _search_fault(backend: CudaBackend, float16: bool) -> str | None:
    for request, expected in searches(backend, float16):
        if not all(map(np.array_equal, map(to_host, request.found), expected)):
            return f"its {request.references.source.dtype} search differs from the CPU's"
    return None


def _accumulator_fault(backend: CudaBackend) -> str | None:
    """What is wrong with the tensor cores' sums, beside what docs/exactness.md assumes, or None."""
    rng, n_steps = np.random.RandomState(0), 48
    sizes = 2.0 ** np.linspace(-14, 0, 16)[:, None]
    queries, references = (rng.uniform(1, 2, (2, 16, 16)) * sizes).astype(np.float16)
    references[::2] *= -1
    sums = backend.xp.empty((16, 16), np.float32)
    operands = (backend.asarray(rows.view(np.uint16)) for rows in (queries, references))
    kernel = Kernel("narrow_filter", "add_products", sums.dtype, 32)
    kernel.launch((1,), 32, *operands, n_steps, sums)
    added = n_steps * queries.astype(np.float64) @ references.astype(np.float64).T
    allowed = 16 * n_steps * _LOSS_PER_PRODUCT * (1 + np.abs(added))
    is_within = np.abs(to_host(sums) - (1 + added)) < allowed
    return None if is_within.all() else "its tensor cores add less exactly than the filter needs"


def _tensor_core_fault(backend: CudaBackend) -> str | None:
    return _accumulator_fault(backend) or _search_fault(backend, float16=True)


def _blend_fault(backend: CudaBackend) -> str | None:
    source = np.arange(_N_BLENDED)
    partner, gap = np.roll(source, 12), np.linspace(-0.5, 1, _N_BLENDED)
    for values in (_hard_rows(dtype)[:_N_BLENDED] for dtype, _ in _JOBS):
        found, put = backend.xp.empty(values.shape, values.dtype), backend.asarray
        backend.blend(put(values), put(source), put(partner), put(gap), found)
        expected = values + gap[:, None] * (values[partner] - values)
        if not np.array_equal(to_host(found), expected.astype(values.dtype)):
            return f"its {values.dtype} interpolation differs from the CPU's"
    return None


def _tried(device: int, check: Callable[[CudaBackend], str | None]) -> str | None:
    try:
        with on_device(device):
            return check(CudaBackend(device))
    except Exception as error:  # the compiler, the driver and CuPy share no narrower base
        if is_out_of_memory(error):  # which says nothing of the device, and may pass
            raise MemoryError from error
        cause = " ".join(str(error).split())[:400]
        return f"the kernels cannot be built or run ({type(error).__name__}: {cause})"


def fault_of(device: int) -> str | None:
    """What is wrong with this device, or None. If only its tensor cores are, it goes without.

    Raises MemoryError if there is no room to find out.
    """
    without_tensor_cores.pop(device, None)
    # Tensor cores go first, so that a fault which leaves CUDA unusable also fails what follows.
    if fault := _tried(device, _tensor_core_fault):
        without_tensor_cores[device] = fault
    return _tried(device, lambda backend: _search_fault(backend, False) or _blend_fault(backend))
