"""Run tasks on whatever scheduler the user has started, and learn its size."""

import math
import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, NamedTuple, TypeAlias
from uuid import uuid4

import dask
from dask.utils import funcname

from cpu_fallback.threads import usable_cores
from gpuimb._core.own_call import OwnCall

Task: TypeAlias = Any  # a dask.delayed
OWN = "gpuimb"  # starts the name of each of our tasks and collections


class Workers(NamedTuple):
    n_threads: int  # over all of them
    memory: float  # the smallest one's limit, in bytes
    memory_per_thread: float


def workers() -> Workers:
    known = []
    with suppress(ImportError, ValueError):  # with no Client, Dask runs tasks in this process
        from distributed import default_client

        known = default_client().scheduler_info(n_workers=-1)["workers"].values()
    limits = [(worker["memory_limit"] or math.inf, worker["nthreads"]) for worker in known]
    limits = limits or [(math.inf, usable_cores())]
    return Workers(
        sum(n_threads for _, n_threads in limits),
        min(memory for memory, _ in limits),
        min(memory / n_threads for memory, n_threads in limits),
    )


def task(function: Callable[..., Any], *plain: Any) -> Callable[..., Task]:
    """`task(f, a)(b)` will be `f(a, b)`. Dask looks for other tasks in `b`, but not in `a`."""
    delayed = dask.delayed(OwnCall(function, *plain), pure=False)
    name = f"{OWN}-{funcname(function).strip('_')}"
    return lambda *tasks: delayed(*tasks, dask_key_name=f"{name}-{uuid4().hex}")


def _itself(value: Any) -> Any:
    return value


def constant(value: Any) -> Task:
    """A value as part of the graph, where it outlives any worker, unlike scattered data."""
    return task(_itself, value)()


def _large_graphs() -> AbstractContextManager[Any]:
    """Silence Dask's warning about large graphs.

    Ours hold row numbers on purpose: see `constant`.
    """
    if "distributed" not in sys.modules:
        return nullcontext()  # if a task imported it, undoing the setting would erase its defaults
    context: AbstractContextManager[Any]
    context = dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"})
    return context


def compute(tasks: Iterable[Task]) -> list[Any]:
    with _large_graphs():
        return list(dask.compute(*tasks))


def persist(tasks: Iterable[Task]) -> list[Task]:
    """Keep results on the workers. The scheduler makes them again if one dies."""
    with _large_graphs():
        return list(dask.persist(*tasks))
