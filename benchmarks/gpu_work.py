"""Count the work of the CUDA code on the simulated GPU: `make gpu-work`. Counts are not timings.

Input is on the host. Launches include CuPy's own, and a sort counts as one. A wait is a call that
held the host while the device had work queued. The device's clock stands still, so no launch is
cut short for a watchdog.
"""

import argparse
import json
import warnings
from pathlib import Path
from unittest import mock

import numpy as np

import gpuimb
from benchmarks.gpu_check import source_hash
from benchmarks.workloads import standard
from gpuimb.backend.choice import self_check
from gpuimb.backend.cuda.backend import CudaBackend
from gpuimb.backend.cuda.layout import Placed
from gpuimb.combine import SMOTEENN
from gpuimb.over_sampling import WKSMOTE, BorderlineSMOTE
from gpuimb.under_sampling import EditedNearestNeighbours
from tests import simulator

RECORD = Path(__file__).parent / "results" / "gpu_work.json"


def flags(n):
    X, y = standard(n)
    return (X > 0).astype(np.float32), y


BORDERLINE = BorderlineSMOTE(random_state=0)
JOBS = {
    "standard": (BORDERLINE, 300_000, standard),
    "768 features": (BORDERLINE, 20_000, lambda n: standard(n, 768)),
    "flags": (BORDERLINE, 150_000, flags),
    "4 features": (BORDERLINE, 500_000, lambda n: standard(n, 4)),
    "standard, ENN": (EditedNearestNeighbours(), 100_000, standard),
    "standard, SMOTEENN": (SMOTEENN(random_state=0), 50_000, standard),
    "standard, WKSMOTE": (WKSMOTE(random_state=0), 300_000, standard),
}


def counted(sampler, X, y):
    backends, pairs, search = set(), [], CudaBackend.search
    sorted_rows, ordered = [], Placed.ordered

    def sorting(placed, by_nearness):
        sorted_rows.append(placed.n * by_nearness)
        return ordered(placed, by_nearness)

    def watched(backend, request):
        backends.add(backend)
        pairs.append(len(request.queries.ids) * len(request.references.ids))
        return search(backend, request)

    before = simulator.counts()
    with (
        gpuimb.config_context(backend="cuda"),
        mock.patch.object(CudaBackend, "search", watched),
        mock.patch.object(Placed, "ordered", sorting),
    ):
        rows = sampler.fit_resample(X, y)[0]
    used = {name: count - before[name] for name, count in simulator.counts().items()}
    in_float16, in_float32, measured = sum(backend.work.get() for backend in backends).tolist()
    with gpuimb.config_context(backend="cpu"):
        same_rows = np.array_equal(rows, sampler.fit_resample(X, y)[0])
    return {
        "rows": len(X),
        "pairs": sum(pairs),
        "pairs_filtered": in_float16 + in_float32,
        "pairs_share": (in_float16 + in_float32) / sum(pairs),
        "tensor_core_share": in_float16 / (in_float16 + in_float32),
        "float64_share": measured / sum(pairs),
        "loaded_bytes_per_pair": used["loaded"] / (in_float16 + in_float32),
        "tensor_products_per_256_pairs": 256 * used["tensor_products"] / max(in_float16, 1),
        "uploaded_over_input": used["uploaded"] / X.nbytes,
        "sorted_over_rows": sum(sorted_rows) / len(X),
        "launches": used["launches"],
        "waits": used["waits"],
        "same_rows": same_rows,
    }


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="of the rows")
    parser.add_argument("--only", nargs="+", choices=JOBS, default=JOBS, help="jobs")
    parser.add_argument("--out", type=Path, default=RECORD)
    options = parser.parse_args(arguments)
    if simulator.driver is None:
        parser.error("only the simulator counts: run this by `python -m tests.simulator -m ...`")
    assert self_check(0) is None
    record = {"device": "simulation (not a GPU)", "source_hash": source_hash(), "jobs": {}}
    for name in options.only:
        sampler, n, make = JOBS[name]
        with warnings.catch_warnings(action="ignore"), simulator.races_unchecked():
            record["jobs"][name] = counted(sampler, *make(max(int(n * options.scale), 1000)))
        print(name, record["jobs"][name], flush=True)
    options.out.write_text(json.dumps(record, indent=1) + "\n")
    return int(not all(job["same_rows"] for job in record["jobs"].values()))


if __name__ == "__main__":
    raise SystemExit(main())
