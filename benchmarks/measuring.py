"""Time, memory and tables, the same way for every benchmark."""

import os
import platform
import threading
import time
import tracemalloc
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import psutil

from cpu_fallback import compiler

MIB = 2**20


def timed(job, budget=3.0, most=5):
    """The best time and the last result, over as many runs as fit in `budget` seconds."""
    times = []
    while len(times) < most and sum(times) + min(times, default=0) <= budget:
        result = None  # so that two outputs are never held
        started = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - started)
    return min(times), result


def use_compiled_kernels():
    """As in a process that has been at work for a while, whatever ran before."""
    return mock.patch.multiple(compiler, _REPAYS_LOADING=0, _REPAYS_COMPILING=0)


def peak_allocated(job):
    """The most that Python and NumPy held during a job, beyond what they held before it."""
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@contextmanager
def watching_memory():
    """Yields a list whose one item ends as the most that resident memory grew by."""
    process, done = psutil.Process(), threading.Event()
    before, growth = process.memory_info().rss, [0]

    def watch():
        while not done.wait(0.005):
            growth[0] = max(growth[0], process.memory_info().rss - before)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield growth
    finally:
        done.set()
        watcher.join()


def hardware():
    info = Path("/proc/cpuinfo").read_text().splitlines() if platform.system() == "Linux" else []
    names = [line.partition(": ")[2] for line in info if line.startswith("model name")]
    return f"{os.cpu_count()} cores, {names[0] if names else platform.processor()}"


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*names):
    print()
    print_row(*names)
    print_row(*["---"] * len(names))
