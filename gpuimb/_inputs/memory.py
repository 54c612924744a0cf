"""Refuse, before any work, an output that cannot fit."""

from collections.abc import Iterator
from contextlib import contextmanager

from gpuimb._core.arrays import Device
from gpuimb.backend.building.room import USE_BATCHES, as_size, check_fits
from gpuimb.containers import Container

_PLAN_BYTES_PER_ROW = 32


def check_plan_fits(n_new: int, device: Device) -> None:
    needs = n_new * _PLAN_BYTES_PER_ROW
    check_fits(f"Just the plan for {n_new:,} new rows", needs, device, "Ask for fewer")


def check_output_fits(X: Container, n_rows: int) -> None:
    if not X.is_streamed:
        check_fits(f"An output of {n_rows:,} rows", n_rows * X.bytes_per_row, X.device)


def check_table_fits(X: Container) -> None:
    fix = "A learner needs them in this process: pass a sample that fits"
    check_fits(f"Collecting {len(X):,} rows", len(X) * X.bytes_per_row, None, fix)


@contextmanager
def output_fitting(X: Container, n_rows: int) -> Iterator[None]:
    check_output_fits(X, n_rows)
    try:
        yield
    except MemoryError as error:
        raise MemoryError(
            f"An output of {n_rows:,} rows needs {as_size(n_rows * X.bytes_per_row)} or more, "
            f"which is not free. {USE_BATCHES}."
        ) from error
