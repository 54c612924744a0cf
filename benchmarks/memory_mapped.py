"""SMOTE from a memory-mapped file to batches on disk, under a memory cap. Linux, 6 GB of disk."""

import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.measuring import MIB, hardware, print_header, print_row
from benchmarks.workloads import jittered
from gpuimb.over_sampling import SMOTE


def _stream_under_a_cap(folder):
    X, y = np.load(folder / "X.npy", mmap_mode="r"), np.load(folder / "y.npy")
    # RLIMIT_DATA counts private memory, touched or not, and leaves out a read-only file map.
    resource.setrlimit(resource.RLIMIT_DATA, (X.nbytes // 4,) * 2)
    started = time.perf_counter()
    plan = SMOTE(sampling_strategy=0.1, random_state=0).plan(X, y)
    with (folder / "balanced.bin").open("wb") as out:
        for rows, _ in plan.batches(X, 50_000):
            rows.tofile(out)
    sizes = X.nbytes, X.nbytes / 4, (folder / "balanced.bin").stat().st_size
    cells = (f"{size / MIB:,.0f}" for size in sizes)
    print_row(f"{len(X):,} x {X.shape[1]}", *cells, f"{time.perf_counter() - started:.0f}")


def memory_mapped(folder):
    print_header(
        "SMOTE to batches", "Input, MiB", "Private memory cap, MiB", "Output, MiB", "Time, s"
    )
    X, labels = np.lib.format.open_memmap(folder / "X.npy", "w+", np.float32, (5 * 10**6, 128)), []
    for part, (rows, y) in enumerate(jittered(25, 200_000, 128, 0.005)):
        X[part * len(rows) : (part + 1) * len(rows)] = rows
        labels.append(y.astype(np.int8))
    X.flush()
    np.save(folder / "y.npy", np.concatenate(labels))
    child = multiprocessing.get_context("spawn").Process(target=_stream_under_a_cap, args=[folder])
    child.start()
    child.join()
    if child.exitcode:
        raise SystemExit("SMOTE did not fit under the cap.")


if __name__ == "__main__":
    print(hardware())
    with tempfile.TemporaryDirectory() as name:
        memory_mapped(Path(name))
