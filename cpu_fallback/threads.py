"""One pool of threads for the whole process, so that concurrent calls share the cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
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


def even_spans(n: int, most: float) -> list[slice]:
    """Nearly equal runs of at most `most`."""
    return spans(n, -(-n // -(-n // int(most))))


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_cores(), thread_name_prefix="gpuimb")


def run(
    work: Callable[[Job], object],
    jobs: Iterable[Job],
    n_threads: int,
    finished: Callable[[Job], object] = lambda job: None,
) -> None:
    """Do the jobs, on this thread and `n_threads` - 1 of the pool's, each taking the next.

    `finished` is called on this thread. Keep jobs short: Ctrl-C waits for those under way.
    """
    waiting, done = deque(jobs), deque[Job]()

    def take_jobs(report: Callable[[], None] = lambda: None) -> None:
        try:
            for job in _drained(waiting):
                work(job)
                done.append(job)
                report()
        finally:
            waiting.clear()  # after an error, the others stop too

    def report() -> None:
        for job in _drained(done):
            finished(job)

    helpers: list[Future[None]] = []
    try:
        with suppress(RuntimeError):  # pools close when the main thread ends, and this one goes on
            helpers += (_pool().submit(take_jobs) for _ in range(min(n_threads, len(waiting)) - 1))
        take_jobs(report)
    finally:
        waiting.clear()
        helpers = [helper for helper in helpers if not helper.cancel()]
        wait(helpers)
    for helper in helpers:
        helper.result()
    report()


def _drained(queue: deque[Job]) -> Iterator[Job]:
    with suppress(IndexError):
        while True:
            yield queue.popleft()


def run_spans(
    kernel: Callable[[int, int], object],
    n: int,
    size: int,
    n_threads: int,
    advance: Callable[[int], object] = lambda n: None,
) -> None:
    """Call `kernel(first, stop)` for each run of `size` in 0 to n."""
    if 0 < n <= size:
        kernel(0, n)
        advance(n)
        return
    jobs = [(first, min(first + size, n)) for first in range(0, n, size)]
    run(lambda job: kernel(*job), jobs, n_threads, lambda job: advance(job[1] - job[0]))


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
