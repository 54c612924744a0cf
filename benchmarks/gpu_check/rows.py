"""Rows that have the same bits on every machine, and the CPU's answers for them.

`python -m benchmarks.gpu_check.rows` works those answers out again, which takes some minutes.
"""

import json
import warnings
from functools import lru_cache
from pathlib import Path

import numpy as np

import gpuimb
from benchmarks.speed import sampler_named
from gpuimb._core.arrays import cast, move, namespace, namespace_on, spans
from gpuimb.backend.building.noise import normals

SAMPLERS = (
    "SMOTE",
    "TomekLinks",
    "EditedNearestNeighbours",
    "WKSMOTE",
    "BorderlineSMOTE",
    "SMOTEENN",
)
DIGESTS = Path(__file__).with_name("digests.json")
_WIDTH, _HIDDEN, _NOISE, _CLUSTERS = 32, 16, 8, 4


@lru_cache(1)
def portable(n, device):
    """Shaped as the standard workload, but made where it is wanted, in moments.

    Products of whole numbers are exact, where those of scikit-learn's generator vary with the BLAS.
    """
    xp, rng = namespace_on(device), np.random.RandomState(0)
    redundant = np.c_[8 * np.eye(_HIDDEN), rng.randint(-8, 9, (_HIDDEN, _WIDTH - _HIDDEN - _NOISE))]
    mixes = move(rng.randint(-64, 65, (2 * _CLUSTERS, _HIDDEN, _HIDDEN)) @ redundant, device)
    centres = move(rng.choice([-(2.0**18), 2.0**18], (2 * _CLUSTERS, _HIDDEN)) @ redundant, device)
    X, y = xp.empty((n, _WIDTH), np.float32), xp.empty(n, np.int64)
    for span in spans(n, 2**18):
        keys = xp.arange(span.start, span.stop)
        draws = normals(keys, range(_HIDDEN + _NOISE))
        y[span] = is_rare = keys % min(50, n // 20) == 0
        clusters, hidden = keys // 50 % _CLUSTERS + _CLUSTERS * is_rare, xp.rint(draws * 2**12)
        mixed = centres[clusters]
        for j in range(_HIDDEN):
            mixed += hidden[:, j, None] * mixes[:, j][clusters]
        X[span] = cast(xp.concatenate([mixed * 2.0**-21, draws[:, _HIDDEN:]], axis=1), np.float32)
    return X, y


def digest(*arrays):
    """Of every bit and its place. It is worked out where the arrays are."""
    total = 0
    for array in arrays:
        xp = namespace(array)
        words = xp.ascontiguousarray(array).view(np.uint32).ravel()
        for span in spans(len(words), 2**24):
            odd = xp.arange(2 * span.start + 1, 2 * span.stop, 2, dtype=np.uint64)
            total += int((words[span] * odd * odd).sum())
        total = total * 1_000_003 % 2**64
    return f"{total:016x}"


def on_the_cpu(name, X, y):
    with gpuimb.config_context(backend="cpu"):
        return digest(*sampler_named(name).fit_resample(X, y))


def expected(name, n):
    """Only a run at another scale has to wait for the CPU."""
    stored = json.loads(DIGESTS.read_text()).get(str(n))
    return stored[name] if stored else on_the_cpu(name, *portable.__wrapped__(n, None))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    table = {n: {s: on_the_cpu(s, *portable(n, None)) for s in SAMPLERS} for n in (10**5, 10**6)}
    DIGESTS.write_text(json.dumps(table, indent=1) + "\n")
