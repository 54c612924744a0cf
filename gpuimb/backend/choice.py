"""Which back end runs a call, and why."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec

from gpuimb.backend.arrays import Device, namespace_on, on_device
from gpuimb.backend.base import Backend, LocalBackend, logger
from gpuimb.backend.cpu import CpuBackend
from gpuimb.config import get_config
from gpuimb.exceptions import BackendError

# In pairs x columns. A few tenths of a second on the CPU, which is about what opening a CUDA
# context and copying cost. An estimate: `benchmarks.gpu_check` measures the crossover.
GPU_WORK = 2e10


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


def backend_on(device: Device) -> LocalBackend:
    if device is None:
        return CpuBackend()
    from gpuimb.backend.cuda.backend import CudaBackend

    return CudaBackend(device)


def choose_device(input_device: Device, work: float) -> tuple[Device, str]:
    setting = get_config()["backend"]
    if setting == "cpu":
        return None, "backend='cpu' is set"
    if input_device is not None:
        return input_device, "the input is on that device"
    if setting == "auto" and work < GPU_WORK:
        return None, "the input is on the host, and the job would not repay a copy to a GPU"
    if (obstacle := why_no_gpu()) is None:
        reason = "backend='cuda' is set" if setting == "cuda" else "the job repays the copy"
        return int(namespace_on(0).cuda.runtime.getDevice()), reason
    if setting == "cuda":
        raise BackendError(
            f"backend='cuda' is set, but {obstacle}. To run on the CPU, set backend='auto' or "
            "'cpu' with gpuimb.set_config or GPUIMB_BACKEND."
        )
    return None, obstacle


@contextmanager
def running(
    who: str, input_device: Device, work: float, *, distributed: bool = False
) -> Iterator[Backend]:
    """Choose a back end, say so in the log, and make its device the current one."""
    backend: Backend
    if distributed:
        from gpuimb.backend.dask.backend import DaskBackend

        backend, reason = DaskBackend(), "the input is a Dask collection"
    else:
        device, reason = choose_device(input_device, work)
        backend = backend_on(device)
    logger.info("%s runs on %s: %s", who, backend.name, reason)
    try:
        with on_device(backend.device):
            yield backend
    finally:
        backend.progress.close()
