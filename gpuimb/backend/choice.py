"""Which back end runs a call, and why."""

import os
from contextlib import AbstractContextManager
from functools import cache
from importlib.util import find_spec
from typing import NoReturn

from gpuimb._core.arrays import Device, namespace_on
from gpuimb._core.warn import warn
from gpuimb.backend.base import Backend, LocalBackend
from gpuimb.backend.cpu import CpuBackend
from gpuimb.backend.matrix import Matrix
from gpuimb.config import get_config
from gpuimb.exceptions import BackendError

# In pairs x columns. A few tenths of a second on the CPU, which is about what opening a CUDA
# context and copying cost. An estimate: `benchmarks.gpu_check` measures the crossover.
GPU_WORK = 2e10
COLD_GPU_WORK = 6e11  # repays the seconds that a first use may spend compiling

_faults: dict[int, str | None] = {}  # of the devices that have been checked


@cache
def why_no_gpu() -> str | None:
    if find_spec("cupy") is None:
        return "CuPy is not installed: install gpuimb's cuda12 or cuda13 extra"
    try:
        if not namespace_on(0).cuda.runtime.getDeviceCount():
            return "CUDA sees no device"
    except (ImportError, OSError, RuntimeError) as error:
        return f"CUDA does not start ({error})"
    return None


def self_check(device: int) -> str | None:
    """Why this device cannot be trusted, or None. It is tried once in each process."""
    if device not in _faults:
        from gpuimb.backend.cuda.self_check import fault_of

        _faults[device] = fault_of(device)
    return _faults[device]


def _forget_parents_gpu() -> None:
    """CUDA does not survive a fork."""
    why_no_gpu.cache_clear()
    _faults.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_gpu)


def backend_on(device: Device) -> LocalBackend:
    if device is None:
        return CpuBackend()
    from gpuimb.backend.cuda.backend import CudaBackend

    return CudaBackend(device)


def builder_on(device: Device) -> LocalBackend:
    """What writes rows on a device. Where its kernels may not run, the CPU works them out."""
    if device is None or choose_device(device, 0.0)[0] is not None:
        return backend_on(device)
    from gpuimb.backend.cuda.backend import HostBlending

    return HostBlending(device)


def _refuse(obstacle: str) -> NoReturn:
    raise BackendError(
        f"backend='cuda' is set, but {obstacle}. To run on the CPU, set backend='auto' or 'cpu' "
        "with gpuimb.set_config or GPUIMB_BACKEND."
    )


@cache
def _warn_once(obstacle: str) -> None:
    warn(f"gpuimb uses the CPU, because {obstacle}. `python -m gpuimb` prints a bug report.")


def choose_device(input_device: Device, work: float) -> tuple[Device, str]:
    setting, device = get_config()["backend"], input_device
    if setting == "cpu":
        return None, "backend='cpu' is set"
    reason = "the input is on that device"
    if device is None:
        if setting == "auto" and work < (GPU_WORK if _faults else COLD_GPU_WORK):
            return None, "the input is on the host, and the job would not repay a copy to a GPU"
        if (obstacle := why_no_gpu()) is not None:
            return _refuse(obstacle) if setting == "cuda" else (None, obstacle)
        device = int(namespace_on(0).cuda.runtime.getDevice())
        reason = "backend='cuda' is set" if setting == "cuda" else "the job repays the copy"
    if (fault := self_check(device)) is None:
        return device, reason
    obstacle = f"cuda:{device} failed its self-check: {fault}"
    if setting == "cuda":
        _refuse(obstacle)
    _warn_once(obstacle)
    return None, obstacle


def running_locally(
    who: str, input_device: Device, matrix: Matrix | None, pairs: float
) -> AbstractContextManager[Backend]:
    # Wide sparse rows cost the CPU their stored values, but a GPU every column.
    width = 0 if matrix is None or matrix.is_sparse else matrix.shape[1]
    device, reason = choose_device(input_device, pairs * width)
    backend = backend_on(device)
    backend.call_pairs = pairs
    return backend.at_work(who, reason)
