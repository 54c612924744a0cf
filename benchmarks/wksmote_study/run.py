"""Which trials each part of the study needs."""

import json
import sys

from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

import gpuimb
from benchmarks.wksmote_study import trials
from benchmarks.wksmote_study.data import FURTHER, MAIN, load

# For each part: its data sets, samplers and models.
PARTS = {
    "a": (MAIN, trials.SAMPLERS, ["forest"]),
    "b": (MAIN, [trials.WKSMOTE], ["forest", "svm", "tree"]),
    "c": (MAIN, [*trials.RIVALS, *trials.VARIANTS], ["time"]),
    "d": (FURTHER, trials.SAMPLERS, ["tree"]),
}


def run(parts, effort, log, n_jobs):
    """Return {(set, sampler, model, seed): scores}. Trials already in the log are not rerun."""
    lines = log.read_text().splitlines() if log.exists() else []
    results = {tuple(key): scores for key, scores in map(json.loads, lines)}
    with Parallel(n_jobs, return_as="generator") as parallel, log.open("a") as file:
        for part in parts:
            names, samplers, models = PARTS[part]
            for name in names:
                print(f"part ({part}): {name}", file=sys.stderr, flush=True)
                X, y = load(name)
                keys = [
                    (name, sampler, model, seed)
                    for seed in effort.seeds(len(y))
                    for sampler in samplers
                    for model in models
                ]
                keys = [key for key in keys if key not in results]
                outcomes = parallel(delayed(_trial)(X, y, *key[1:], effort) for key in keys)
                for key, outcome in zip(keys, outcomes, strict=True):
                    results[key] = outcome
                    print(json.dumps([key, outcome]), file=file, flush=True)
    return results


def _trial(X, y, sampler, model, seed, effort):
    with threadpool_limits(1), gpuimb.config_context(n_threads=1):
        if model == "time":
            return trials.time_trial(X, y, sampler, seed, effort)
        return trials.score_trial(X, y, sampler, model, seed, effort)
