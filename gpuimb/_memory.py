"""Refuse, before any work, an output that cannot fit."""

from collections.abc import Iterator
from contextlib import contextmanager

from gpuimb.backend.arrays import Device
from gpuimb.backend.choice import backend_on
from gpuimb.containers import Container

_PLAN_BYTES_PER_ROW = 32
_ALWAYS_FITS = 2**26
_USE_BATCHES = "Ask for fewer rows, or stream them with sampler.plan(X, y).batches(X, batch_size)"


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 2**30:,.1f} GiB" if n_bytes >= 2**30 else f"{n_bytes / 2**20:,.1f} MiB"


def check_fits(what: str, n_bytes: float, device: Device, fix: str = _USE_BATCHES) -> None:
    if n_bytes > _ALWAYS_FITS and n_bytes > (available := backend_on(device).memory_available()):
        place = "the host" if device is None else "the GPU"
        raise MemoryError(
            f"{what} needs {_size(n_bytes)}, and {place} has {_size(available)}. {fix}."
        )


def check_plan_fits(n_new: int, device: Device) -> None:
    needs = n_new * _PLAN_BYTES_PER_ROW
    check_fits(f"Just the plan for {n_new:,} new rows", needs, device, "Ask for fewer")


def check_output_fits(X: Container, n_rows: int) -> None:
    if not X.is_distributed:
        check_fits(f"An output of {n_rows:,} rows", n_rows * X.bytes_per_row, X.device)


@contextmanager
def output_fitting(X: Container, n_rows: int) -> Iterator[None]:
    check_output_fits(X, n_rows)
    try:
        yield
    except MemoryError as error:
        raise MemoryError(
            f"An output of {n_rows:,} rows needs {_size(n_rows * X.bytes_per_row)} or more, which "
            f"is not free. {_USE_BATCHES}."
        ) from error
