"""Take each barrier and wait out of the search in turn, to see that the simulator notices.

`python -m tests.simulator -m tests.barriers` tries them all. The tests try a few.
"""

import re
from unittest import mock

import numpy as np
from scipy import sparse

import gpuimb
from gpuimb._core.arrays import move_sparse, to_host
from gpuimb.backend.choice import self_check
from gpuimb.backend.cuda import launch
from gpuimb.backend.cuda.backend import CudaBackend
from gpuimb.backend.cuda.index import Tuning
from gpuimb.backend.cuda.self_check import _accumulator_fault
from gpuimb.neighbors import kneighbors

_WAIT = re.compile(r"__syncthreads\(\);|__syncwarp\(\);|finish_copies\(\);")
_ROWS = {
    "narrow_filter": lambda rng: rng.randn(700, 20).astype(np.float32),
    "wide_filter": lambda rng: rng.randn(300, 70).astype(np.float32),
    "sparse": lambda rng: move_sparse(sparse.random(200, 200, 0.2, "csr", random_state=rng), 0),
}


def waits_in(file):
    """Each one's place in the source, by the text that follows it."""
    source = launch.source_of(file)
    return {
        " ".join(source[wait.start() :][:90].split()): wait.span()
        for wait in _WAIT.finditer(source)
    }


def outcome_without(file, span):
    """What the simulator says of a search with that part of the source cut out."""
    assert self_check(0) is None
    X, whole = _ROWS[file](np.random.RandomState(0)), launch.source_of

    def cut(name):
        source = whole(name)
        return f"{source[: span[0]]};{source[span[1] :]}" if name == file else source

    launch.module_of.cache_clear()
    try:
        with (
            mock.patch.object(launch, "source_of", cut),
            mock.patch.object(CudaBackend, "tuning", Tuning(region_bits=2)),
            gpuimb.config_context(backend="cuda", engine="cupy"),
        ):
            to_host(kneighbors(X, 3)[1])
            _accumulator_fault(CudaBackend(0))
    except RuntimeError as error:
        return str(error)
    finally:
        launch.module_of.cache_clear()
    return "nothing"


if __name__ == "__main__":
    for file in _ROWS:
        for text, span in waits_in(file).items():
            print(f"{file}: {text}\n    {outcome_without(file, span)}", flush=True)
