"""Refuse, before any work, what cannot fit."""

from gpuimb._core.arrays import Device
from gpuimb.backend.choice import backend_on

_ALWAYS_FITS = 2**26


USE_BATCHES = "Ask for fewer rows, or stream them with sampler.plan(X, y).batches(X, batch_size)"


def as_size(n_bytes: float) -> str:
    return f"{n_bytes / 2**30:,.1f} GiB" if n_bytes >= 2**30 else f"{n_bytes / 2**20:,.1f} MiB"


def check_fits(what: str, n_bytes: float, device: Device, fix: str = USE_BATCHES) -> None:
    if n_bytes > _ALWAYS_FITS and n_bytes > (available := backend_on(device).memory_available()):
        place = "the host" if device is None else "the GPU"
        raise MemoryError(
            f"{what} needs {as_size(n_bytes)}, and {place} has {as_size(available)}. {fix}."
        )
