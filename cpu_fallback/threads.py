"""One pool of threads for the whole process, so that concurrent calls share the cores."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

Job = TypeVar("Job")

_cores = cache(cpu_count)
# Read once, since a LocalCluster later sets it in this process too, for its workers to inherit.
_SHARE = os.environ.get("OMP_NUM_THREADS", "")


def usable_cores() -> int:
    """joblib and Dask hand each worker process its share through OMP_NUM_THREADS."""
    return int(min(_cores(), int(_SHARE)) if _SHARE.isdigit() and int(_SHARE) else _cores())


def spans(n: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, n)) for start in range(0, n, step)]


def even_spans(n: int, most: float, multiple: int = 1) -> list[slice]:
    """Nearly equal runs of at most `most`. Their number is a multiple of `multiple`, or near it."""
    n_parts = -(-n // (int(most) * multiple)) * multiple
    return spans(n, -(-n // n_parts))


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_cores(), thread_name_prefix="gpuimb")


def run(
    work: Callable[[Job], object],
    jobs: Iterable[Job],
    n_threads: int,
    finished: Callable[[Job], object] = lambda job: None,
) -> None:
    """Do the jobs, `n_threads` at a time. Keep jobs short: Ctrl-C waits for those under way."""
    jobs = list(jobs)
    if len(jobs) <= 1:
        for job in jobs:
            work(job)
            finished(job)
        return
    running: dict[Future[object], Job] = {}

    def collect() -> None:
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            future.result()
            finished(running.pop(future))

    # When the pool's size is itself the limit, queued jobs keep its threads from idling.
    in_flight = n_threads if n_threads < _cores() else 2 * _cores()
    try:
        for job in jobs:
            if len(running) >= in_flight:
                collect()
            try:
                running[_pool().submit(work, job)] = job
            except RuntimeError:  # pools close when the main thread ends, and this one goes on
                work(job)
                finished(job)
        while running:
            collect()
    finally:
        wait([future for future in running if not future.cancel()])


class _BlasLimit:
    """BLAS has one thread count per process: the first caller in lowers it, the last restores."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.limiter: Any = None


_blas_limit = cache(_BlasLimit)
_libraries = cache(ThreadpoolController)
_blas_limit()  # made before any thread can race to make it


@contextmanager
def single_threaded_blas(wanted: bool = True) -> Iterator[None]:
    if not wanted:
        yield
        return
    limit = _blas_limit()
    with limit.lock:
        if limit.users == 0:
            limit.limiter = _libraries().limit(limits=1, user_api="blas")
        limit.users += 1
    try:
        yield
    finally:
        with limit.lock:
            limit.users -= 1
            if limit.users == 0:
                limit.limiter.restore_original_limits()


def _forget_parent_threads() -> None:
    _pool.cache_clear()
    _blas_limit.cache_clear()
    _blas_limit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent_threads)
