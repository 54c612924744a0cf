"""Time, memory and tables, the same way for every benchmark."""

import multiprocessing
import os
import platform
import threading
import time
import tracemalloc
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import joblib
import psutil

import gpuimb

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


def _one_call(sampler, X, y):
    with gpuimb.config_context(backend="cpu"), warnings.catch_warnings(action="ignore"):
        started = time.perf_counter()
        rows = sampler.fit_resample(X, y)[0]
        return time.perf_counter() - started, joblib.hash(rows)


def first_call(sampler, X, y, budget=3.0, most=5):
    """The best time of `fit_resample`, each in a new process, and a hash of its rows.

    The processes are forked from one that has imported both libraries, and called nothing.
    """
    context, times = multiprocessing.get_context("forkserver"), []
    context.set_forkserver_preload(["__main__", "benchmarks.speed", "imblearn.combine"])
    while len(times) < most and sum(times) + min(times, default=0) <= budget:
        with ProcessPoolExecutor(1, context) as process:
            seconds, rows = process.submit(_one_call, sampler, X, y).result()
        times.append(seconds)
    return min(times), rows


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
