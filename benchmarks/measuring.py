"""Time, memory and tables, the same way for every benchmark."""

import multiprocessing
import os
import platform
import threading
import time
import tracemalloc
import warnings
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from pathlib import Path

import joblib
import numpy as np
import psutil
from joblib.externals.loky import get_reusable_executor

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
        seconds = time.perf_counter() - started
    get_reusable_executor().shutdown()  # idle workers would keep this process for five minutes
    if isinstance(rows, np.ndarray):
        rows = np.add(rows, 0, order="C")  # equal values hash alike in any layout, -0.0 too
    return seconds, joblib.hash(rows)


def first_calls(samplers, X, y, most=3, budget=3.0):
    """For each sampler: its best `fit_resample` in a new process, and a hash of the rows.

    Imports are not timed. A sampler is run again only while that fits in `budget` seconds.
    """
    context, times, rows = multiprocessing.get_context("spawn"), [[] for _ in samplers], {}
    for _ in range(most):
        with ExitStack() as stack:
            due = [i for i, own in enumerate(times) if sum(own) + min(own, default=0) <= budget]
            processes = {i: stack.enter_context(ProcessPoolExecutor(1, context)) for i in due}
            wait([process.submit(id, samplers[i]) for i, process in processes.items()])
            for i, process in processes.items():
                seconds, rows[i] = process.submit(_one_call, samplers[i], X, y).result()
                times[i].append(seconds)
    return [(min(own), rows[i]) for i, own in enumerate(times)]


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
