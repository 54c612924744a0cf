"""Dask on a local cluster of two one-thread workers. Linux only."""

import argparse
import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster, wait
from distributed.deploy.subprocess import SubprocessCluster

import gpuimb
from benchmarks.measuring import MIB, hardware, peak_allocated, print_header, print_row, timed
from benchmarks.workloads import jittered, standard
from gpuimb.compose import TableSampler
from gpuimb.over_sampling import SMOTE, BorderlineSMOTE
from gpuimb.under_sampling import EditedNearestNeighbours, NearMiss, TomekLinks


def local_client(memory_limit):
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "memory_limit": memory_limit,
    }
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, **options)
    return cluster, Client(cluster)


def parquet(folder):
    limit, n_parts, rows, width = 1024 * MIB, 120, 100_000, 32
    names = [f"x{j}" for j in range(width)]
    (folder / "in").mkdir()
    for part, (X, y) in enumerate(jittered(n_parts, rows, width, 0.001)):
        values = X.astype(np.float64).round(1)  # so that the files are small
        shops = np.array(["north", "south", "web"])[np.arange(rows) % 3]
        frame = pd.DataFrame(values, columns=names).assign(shop=shops, label=y.astype(np.int8))
        frame.to_parquet(folder / "in" / f"{part:03}.parquet")
    print_header(
        "Parquet to Parquet",
        "Rows in",
        "Input once read, MiB",
        "Both workers' limit, MiB",
        "Rows out",
        "Time, s",
        "Workers lost",
    )
    cluster, client = local_client(limit)
    with cluster, client:
        smote = SMOTE(sampling_strategy=0.1, random_state=0)
        for sampler in smote, TableSampler(smote), TomekLinks():
            columns = [*names, "shop"] if isinstance(sampler, TableSampler) else names
            workers, started = set(client.nthreads()), time.perf_counter()
            table = dd.read_parquet(folder / "in")
            X, y = sampler.fit_resample(table[columns], table.label)
            X.assign(label=y).to_parquet(folder / "out", overwrite=True)
            seconds, written = time.perf_counter() - started, len(dd.read_parquet(folder / "out"))
            sizes = n_parts * rows, n_parts * rows * width * 8 // MIB, 2 * limit // MIB, written
            lost = len(workers - set(client.nthreads()))
            print_row(type(sampler).__name__, *(f"{n:,}" for n in sizes), f"{seconds:.0f}", lost)


def _loopback_bytes():
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def beside_memory(folder):
    """BorderlineSMOTE with X already on the workers, and its output built and left there."""
    sampler = BorderlineSMOTE(random_state=0)
    print_header(
        "Rows",
        "Partitions",
        "Pairs",
        "In memory, s",
        "Dask, s",
        "Ratio",
        "Moved, MiB",
        "Client peak, MiB",
    )
    cluster, client = local_client("6GiB")
    with cluster, client:
        for n, n_parts in (100_000, 2), (1_000_000, 2), (1_000_000, 8):
            X, y = standard(n)
            np.save(folder / "X.npy", X)
            load = dask.delayed(lambda a, b: np.load(folder / "X.npy", mmap_mode="r")[a:b].copy())
            step = n // n_parts
            parts = [
                da.from_delayed(load(a, a + step), (step, 32), X.dtype) for a in range(0, n, step)
            ]
            on_workers = da.concatenate(parts).persist()

            def job(on_workers=on_workers, y=y):
                wait(dask.persist(*sampler.fit_resample(on_workers, y)))

            job()
            local = partial(sampler.fit_resample, X, y)
            in_memory, on_dask = np.min(
                [[timed(j, 1)[0] for j in (local, job)] for _ in range(3)], axis=0
            )
            before = _loopback_bytes()
            peak = peak_allocated(job)
            moved = _loopback_bytes() - before
            times = f"{in_memory:.2f}", f"{on_dask:.2f}", f"{on_dask / in_memory:.2f}"
            print_row(
                f"{n:,}",
                n_parts,
                f"{y.sum() * n:.1e}",
                *times,
                f"{moved / MIB:.1f}",
                f"{peak / MIB:.0f}",
            )


def client_memory(folder):
    """The scheduler has a process of its own here, so that its memory is not counted."""
    n, rng = 1_000_000, np.random.default_rng(0)
    y = (rng.random(n) < 0.02).astype(np.int8)
    os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)  # for the dask command
    print_header("Sampler", "Client's peak, bytes an input row")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    cluster = SubprocessCluster(n_workers=2, threads_per_worker=1, **options)
    with cluster, Client(cluster):
        X = da.random.default_rng(0).random((n, 4), chunks=(n // 40, 4)).persist()
        for sampler in (
            SMOTE(sampling_strategy=0.1),
            TomekLinks(),
            EditedNearestNeighbours(),
            NearMiss(),
        ):
            peak = peak_allocated(lambda job=sampler: wait(dask.persist(*job.fit_resample(X, y))))
            print_row(type(sampler).__name__, f"{peak / n:.0f}")


if __name__ == "__main__":
    parts = {"parquet": parquet, "beside-memory": beside_memory, "client-memory": client_memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts, help="parquet needs 2 GB of temporary disk")
    gpuimb.set_config(backend="cpu")
    print(hardware())
    with tempfile.TemporaryDirectory() as name:
        parts[parser.parse_args().part](Path(name))
