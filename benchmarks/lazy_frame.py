"""From scan_parquet to sink_parquet, on a file four times the memory allowed. Linux; 7 GB."""

import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from benchmarks.measuring import MIB, hardware, print_header, print_row
from benchmarks.workloads import jittered
from gpuimb.compose import TableSampler
from gpuimb.over_sampling import SMOTE


def _resample_under_a_cap(folder):
    size = (folder / "in.parquet").stat().st_size
    resource.setrlimit(resource.RLIMIT_DATA, (size // 4,) * 2)  # private memory, touched or not
    started, table = time.perf_counter(), pl.scan_parquet(folder / "in.parquet")
    sampler = TableSampler(SMOTE(sampling_strategy=0.1, random_state=0))
    outputs = sampler.fit_resample(table.drop("label"), table.select("label"))
    pl.concat(outputs, how="horizontal").sink_parquet(folder / "out.parquet", row_group_size=16_384)
    seconds = time.perf_counter() - started
    rows = (pq.read_metadata(folder / f"{name}.parquet").num_rows for name in ("in", "out"))
    print_row(*(f"{n:,}" for n in (size // MIB, size // 4 // MIB, *rows)), f"{seconds:.0f}")


def lazy_frame(folder):
    writer = None
    for X, y in jittered(400, 16_384, 128, 0.002):
        shops = pl.Series(np.array(["north", "south", "web"])[np.arange(len(X)) % 3])
        part = pl.DataFrame(X).with_columns(shop=shops, label=y.astype(np.int8)).to_arrow()
        writer = writer or pq.ParquetWriter(
            folder / "in.parquet", part.schema, use_dictionary=False
        )
        writer.write_table(part)
    writer.close()
    print_header("File, MiB", "Private memory cap, MiB", "Rows in", "Rows out", "Time, s")
    child = multiprocessing.get_context("spawn").Process(
        target=_resample_under_a_cap, args=[folder]
    )
    child.start()
    child.join()
    if child.exitcode:
        raise SystemExit("The job did not fit under the cap.")


if __name__ == "__main__":
    print(hardware())
    with tempfile.TemporaryDirectory() as name:
        lazy_frame(Path(name))
