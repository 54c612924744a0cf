"""A million rows of 32 features, on one thread: `python -m benchmarks.targets.memory`."""

import pickle
import time

from threadpoolctl import threadpool_limits

import gpuimb
from benchmarks.measuring import MIB, hardware, peak_allocated, print_header, print_row
from benchmarks.targets.workloads import amounts, tags
from gpuimb.multilabel import MLROS, MLRUS, MLSMOTE
from gpuimb.regression import SMOGN, SMOTER, RandomSampler

SAMPLERS = {tags: (MLROS, MLRUS, MLSMOTE), amounts: (RandomSampler, SMOTER, SMOGN)}


def measure(sampler, X, y):
    """Planning and building are traced apart, so that the output cannot hide the search's peak."""
    started = time.process_time()
    sampler.fit_resample(X, y)
    seconds = time.process_time() - started
    made = {}
    planning = peak_allocated(lambda: made.update(plan=sampler.plan(X, y)))
    plan = made["plan"]
    building = peak_allocated(lambda: made.update(X=plan.apply(X), y=plan.labels))
    output, stored = made.pop("X").nbytes + made.pop("y").nbytes, len(pickle.dumps(plan))
    sizes = output, stored, planning - stored, building - output
    print_row(type(sampler).__name__, f"{seconds:.2g}", *(f"{size / MIB:.0f}" for size in sizes))


def main():
    print(f"{hardware()}; working_memory=64; sizes in MiB")
    print_header("Sampler", "CPU seconds", "Output", "Plan", "More, to plan", "More, to build")
    for workload, kinds in SAMPLERS.items():
        X, y = workload(1_000_000)
        for kind in kinds:
            measure(kind(random_state=0), X, y)


if __name__ == "__main__":
    with threadpool_limits(1), gpuimb.config_context(backend="cpu", n_threads=1, working_memory=64):
        main()
