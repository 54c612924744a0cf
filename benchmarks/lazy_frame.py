"""From scan_parquet to sink_parquet, on a file four times the memory allowed. Linux; 10 GB."""

import multiprocessing
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pyarrow.parquet as pq

from benchmarks.measuring import MIB, hardware, print_header, print_row
from benchmarks.workloads import jittered
from gpuimb.compose import TableSampler
from gpuimb.over_sampling import SMOTE


def _resample(folder):
    table = pl.scan_parquet(folder / "in.parquet")
    sampler = TableSampler(SMOTE(sampling_strategy=0.1, random_state=0))
    outputs = sampler.fit_resample(table.drop("label"), table.select("label"))
    pl.concat(outputs, how="horizontal").sink_parquet(folder / "out.parquet", row_group_size=16_384)


def resample_under_a_cap(folder):
    """Watched from outside: a limit on address space would count what polars only reserves."""
    size, peak, started = (folder / "in.parquet").stat().st_size, 0, time.perf_counter()
    child = multiprocessing.get_context("spawn").Process(target=_resample, args=[folder])
    child.start()
    watched = psutil.Process(child.pid)
    while child.is_alive():
        memory = watched.memory_info()
        peak = max(peak, memory.rss - memory.shared)
        if peak > size / 4:
            child.kill()
        child.join(0.005)
    if child.exitcode:
        raise SystemExit(f"The job ended early, with a peak of {peak // MIB:,} MiB.")
    rows = (pq.read_metadata(folder / f"{name}.parquet").num_rows for name in ("in", "out"))
    sizes = (f"{n:,}" for n in (size // MIB, size // 4 // MIB, peak // MIB, *rows))
    print_header("File, MiB", "Allowed, MiB", "Peak, MiB", "Rows in", "Rows out", "Time, s")
    print_row(*sizes, f"{time.perf_counter() - started:.0f}")


def lazy_frame(folder):
    writer = None
    for X, y in jittered(520, 16_384, 128, 0.002):
        shops = pl.Series(np.array(["north", "south", "web"])[np.arange(len(X)) % 3])
        part = pl.DataFrame(X).with_columns(shop=shops, label=y.astype(np.int8)).to_arrow()
        writer = writer or pq.ParquetWriter(
            folder / "in.parquet", part.schema, use_dictionary=False
        )
        writer.write_table(part)
    writer.close()
    resample_under_a_cap(folder)


if __name__ == "__main__":
    print(hardware())
    with tempfile.TemporaryDirectory() as name:
        lazy_frame(Path(name))
