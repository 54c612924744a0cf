"""Which back end runs a call, and why."""

import os
from contextlib import AbstractContextManager
from functools import cache
from importlib.util import find_spec
from typing import NoReturn

from gpuimb._core.arrays import Device, namespace_on
from gpuimb._core.warn import warn
from gpuimb.backend.base import Backend
from gpuimb.backend.cpu import CpuBackend
from gpuimb.backend.durations import Job, cpu_seconds, gpu_seconds
from gpuimb.backend.local import LocalBackend
from gpuimb.backend.matrix import Matrix
from gpuimb.config import get_config
from gpuimb.exceptions import BackendError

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
    """Why this device cannot be trusted, or None. A verdict stands for the whole process."""
    if device not in _faults:
        from gpuimb.backend.cuda.self_check import fault_of

        try:
            _faults[device] = fault_of(device)
        except MemoryError:
            return "its memory is full. Free some, and the next call will try again"
    return _faults[device]


def tensor_core_fault(device: int) -> str | None:
    """Why a device that passed its self-check filters in float32 only, or None."""
    from gpuimb.backend.cuda.backend import without_tensor_cores

    return without_tensor_cores.get(device)


def _forget_parents_gpu() -> None:
    """Mark the GPU as unusable in a forked child, since CUDA does not survive a fork."""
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
    if device is None or choose_device(device)[0] is not None:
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


def _is_faster_on_gpu(job: Job | None) -> bool:
    if job is None:
        return False
    return gpu_seconds(job, is_warm=bool(_faults)) < cpu_seconds(job, CpuBackend().n_threads)


def choose_device(input_device: Device, job: Job | None = None) -> tuple[Device, str]:
    setting, device = get_config()["backend"], input_device
    if setting == "cpu":
        return None, "backend='cpu' is set"
    reason = "the input is on that device"
    if device is None:
        if setting == "auto" and not _is_faster_on_gpu(job):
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
    job = None if matrix is None or matrix.is_sparse else Job(*matrix.shape, pairs)
    device, reason = choose_device(input_device, job)
    backend = backend_on(device)
    return backend.at_work(who, reason)
