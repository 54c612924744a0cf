"""StreamingUnderSampler from Parquet to Parquet, beside each engine's own filtered copy.

The table has 16 columns: an id, a label that is 1 in 0.2% of the rows, and 14 float32 features. The
engine's own copy keeps that class and one row in 50 of the rest. Each job runs in a new process,
and its memory is the most that the process and its children held, imports included.
"""

import argparse
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks import workloads
from benchmarks.measuring import MIB, hardware, print_header, print_row
from gpuimb.under_sampling import StreamingUnderSampler

PART_ROWS = 1_000_000


def write_parts(folder, n_rows):
    import pyarrow as pa
    import pyarrow.parquet as pq

    size = min(n_rows, PART_ROWS)
    for i, (X, y) in enumerate(workloads.jittered(n_rows // size, size, 14, 0.001)):
        columns = {f"x{j}": values for j, values in enumerate(X.T.copy())}
        table = pa.table({"id": np.arange(size) + i * size, "label": y, **columns})
        options = {"row_group_size": 125_000, "use_dictionary": ["label"]}
        pq.write_table(table, folder / f"{i:04}.parquet", **options)


def with_polars(files):
    import polars as pl

    table = pl.scan_parquet(files)
    own = table.filter((pl.col("label") == 1) | (pl.col("id") % 50 == 0))
    return table, own, lambda rows, path: rows.sink_parquet(path)


def with_duckdb(files):
    import duckdb

    duckdb.sql("SET enable_progress_bar = false")
    table = duckdb.read_parquet(files)
    return table, table.filter("label = 1 OR id % 50 = 0"), lambda rows, path: rows.to_parquet(path)


def with_dask(files):
    import dask.dataframe as dd

    table = dd.read_parquet(files)
    own = table[(table.label == 1) | (table.id % 50 == 0)]
    return table, own, lambda rows, path: rows.to_parquet(path)


def with_spark(files):
    from pyspark.sql import SparkSession

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.bindAddress": "127.0.0.1",
    }
    session = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
    session.sparkContext.setLogLevel("ERROR")
    table = session.read.parquet(*files)
    own = table.filter("label = 1 OR id % 50 = 0")
    return table, own, lambda rows, path: rows.write.parquet(path)


ENGINES = {"polars": with_polars, "duckdb": with_duckdb, "dask": with_dask, "spark": with_spark}


def one_job(engine, job, importance, files, stored):
    table, own, write = ENGINES[engine](files)
    with tempfile.TemporaryDirectory() as folder:
        started, out = time.perf_counter(), f"{folder}/out.parquet"
        if job == "fit":
            sampler = StreamingUnderSampler(importance=importance, key="id", random_state=0)
            Path(stored).write_bytes(pickle.dumps(sampler.fit(table, "label")))
        else:
            write(
                own if job == "copy" else pickle.loads(Path(stored).read_bytes()).thin(table), out
            )
        print(time.perf_counter() - started)


def measured(*job):
    """Its seconds, and its peak in MiB. Pages of mapped files, which cost nothing, are left out."""
    command = [sys.executable, "-m", "benchmarks.streaming", "--job", json.dumps(job)]
    process, peak = psutil.Popen(command, stdout=subprocess.PIPE, text=True), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            held = [each.memory_info() for each in (process, *process.children(recursive=True))]
            peak = max(peak, sum(own.rss - getattr(own, "shared", 0) for own in held))
        time.sleep(0.05)
    return float(process.communicate()[0].split()[-1]), peak / MIB


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000_000, 100_000_000])
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES)[:3])
    parser.add_argument("--folder", type=Path, help="keep the table here, for the next run")
    parser.add_argument("--job", help=argparse.SUPPRESS)
    options = parser.parse_args(arguments)
    if options.job:
        return one_job(*json.loads(options.job))
    print(hardware())
    print_header(
        *("Engine", "Rows", "Its own copy, s", "Importance", "fit, s", "thin, s"),
        *("thin over the copy", "thin, rows a second a core", "Peak MiB: copy, fit, thin"),
    )
    with tempfile.TemporaryDirectory() as scratch:
        folder, stored = options.folder or Path(scratch), f"{scratch}/sampler"
        if not any(folder.glob("*.parquet")):
            write_parts(folder, max(options.rows))
        for engine in options.engines:
            for n in options.rows:
                files = sorted(map(str, folder.glob("*.parquet")))[: -(-n // PART_ROWS)]
                copy = measured(engine, "copy", False, files, stored)
                for importance in False, True:
                    fit, thin = (
                        measured(engine, j, importance, files, stored) for j in ("fit", "thin")
                    )
                    print_row(
                        *(engine, f"{n:,}", f"{copy[0]:.1f}", "yes" if importance else "no"),
                        *(f"{fit[0]:.1f}", f"{thin[0]:.1f}", f"{thin[0] / copy[0]:.1f}"),
                        f"{n / thin[0] / os.cpu_count() / 1e6:.1f} million",
                        ", ".join(f"{job[1]:.0f}" for job in (copy, fit, thin)),
                    )


if __name__ == "__main__":
    main()
