"""Time the host's own part of a job on a GPU, using the simulated one: `make gpu-work`.

The input is on the device. The clock stops while the simulator does a device's work, copies
included. Searches and clustering passes would take it hours, so the CPU answers those, off the
clock too, and their launches are not counted. Nothing overlaps: the time is the sum over threads.
"""

import argparse
import time
import warnings
from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np

import gpuimb
from benchmarks.measuring import MIB, hardware, print_header, print_row
from benchmarks.workloads import standard
from gpuimb._core.arrays import move, namespace_on, to_host
from gpuimb.backend.base import ClusterStep, moved
from gpuimb.backend.cpu import CpuBackend
from gpuimb.backend.cuda.backend import CudaBackend
from gpuimb.backend.matrix import Dense
from gpuimb.over_sampling import SMOTE, WKSMOTE
from tests import simulator

WIDTH = 4  # the host never sees the rows, so their width makes no difference to it


class Meter:
    """Seconds, and bytes uploaded and downloaded, less those of what is left out."""

    def __init__(self):
        self.left_out = np.zeros(3)

    def read(self):
        in_driver, counts = simulator.variable("own_nanoseconds").value / 1e9, simulator.counts()
        now = [time.perf_counter() - in_driver, counts["uploaded"], counts["downloaded"]]
        return now - self.left_out

    def leaving_out(self, function):
        def call(*arguments):
            before, result = self.read(), function(*arguments)
            self.left_out += self.read() - before
            return result

        return call


@contextmanager
def _device_work_off_the_clock(meter, X):
    rows = Dense(X)

    def search(backend, request):
        own = moved(request, None)
        queries, references = (side._replace(source=rows) for side in own[3:5])
        CpuBackend().search(own._replace(queries=queries, references=references))
        request.put(slice(None), moved(own, 0).found)

    def cluster_step(backend, matrix, *arrays):
        step = CpuBackend().cluster_step(rows, *map(to_host, arrays))
        return ClusterStep(*map(backend.asarray, step))

    thrust = namespace_on(0).cuda.thrust
    replaced = [(CudaBackend, "search", search), (CudaBackend, "cluster_step", cluster_step)]
    replaced += [(thrust, name, getattr(thrust, name)) for name in ("sort", "argsort", "lexsort")]
    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(CudaBackend, "meanwhile", lambda _, job: job))
        for owner, name, function in replaced:
            stack.enter_context(mock.patch.object(owner, name, meter.leaving_out(function)))
        yield


def host_work(sampler, X, y, runs):
    """The least of each figure."""
    meter, given, figures = Meter(), (move(X, 0), move(y, 0)), []
    with _device_work_off_the_clock(meter, X), gpuimb.config_context(backend="cuda"):
        for _ in range(runs):
            before = meter.read()
            sampler.fit_resample(*given)
            figures.append(meter.read() - before)
    return np.min(figures, axis=0)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10**7)
    parser.add_argument("--runs", type=int, default=2)
    options = parser.parse_args(arguments)
    X, y = standard(options.rows, WIDTH)
    print(hardware())
    print_header("Sampler", "Host (ms)", "Uploaded (MiB)", "Downloaded (MiB)")
    for sampler in SMOTE(random_state=0), WKSMOTE(random_state=0):
        with warnings.catch_warnings(action="ignore"), simulator.races_unchecked():
            host_work(sampler, *standard(50_000, WIDTH), 1)  # which compiles the kernels
            seconds, *copied = host_work(sampler, X, y, options.runs)
        cells = (f"{size / MIB:.0f}" for size in copied)
        print_row(type(sampler).__name__, f"{1000 * seconds:.0f}", *cells)


if __name__ == "__main__":
    main()
