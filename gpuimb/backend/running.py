"""Run one call on the back end that suits it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from gpuimb._core.arrays import Device
from gpuimb.backend.base import Backend
from gpuimb.backend.choice import running_locally
from gpuimb.backend.matrix import Matrix


class Located(Protocol):
    device: Device
    is_distributed: bool


@contextmanager
def running(who: str, given: Located, matrix: Matrix | None, pairs: float) -> Iterator[Backend]:
    """Choose and open the back end for a call that compares about this many `pairs` of rows."""
    if given.is_distributed:
        from gpuimb.backend.dask.backend import DaskBackend

        with DaskBackend().at_work(who, "the input is a Dask collection") as backend:
            yield backend
    else:
        with running_locally(who, given.device, matrix, pairs) as backend:
            yield backend
