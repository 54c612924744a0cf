"""Fit a default k-means by a quicker road than its own `fit`, to the same model."""

from functools import cache
from typing import Any

import numpy as np
import sklearn
from sklearn.utils import check_random_state

from gpuimb._core.arrays import to_host
from gpuimb._core.types import Estimator
from gpuimb.backend.base import Backend
from gpuimb.backend.cpu import CpuBackend, scikit_learn_model
from gpuimb.backend.kmeans.fits import Clustering, lloyd, mini_batch
from gpuimb.backend.matrix import Dense, Matrix

FULL_FIT_ROWS = (
    20_000  # up to here the model's own fit is quick enough, and is the peer's to the bit
)
_RELEASE = tuple(map(int, sklearn.__version__.split(".")[:2]))


def _mini_batch(backend: Backend, matrix: Matrix, k: int, seed: Any) -> Clustering:
    if len(matrix) < k:
        raise ValueError(f"n_clusters={k}, but n_samples={len(matrix)}. Ask for fewer clusters.")
    rng = check_random_state(seed)
    return mini_batch(backend, matrix, k, rng, draws_by_weight=_RELEASE >= (1, 9))


@cache
def follows_scikit_learn() -> bool:
    """Whether our draws are its draws. A release that we do not know is tried on a few rows."""
    if _RELEASE <= (1, 9):
        return True
    rows = np.random.RandomState(0).rand(50, 2)
    theirs = scikit_learn_model("minibatch_kmeans", n_clusters=4, random_state=0).fit(rows)
    ours = _mini_batch(CpuBackend(), Dense(rows), 4, 0)
    return bool(np.allclose(ours.centres, theirs.cluster_centers_))


def fit_kmeans(model: Estimator, backend: Backend, matrix: Matrix) -> None:
    """Give scikit-learn's KMeans or MiniBatchKMeans our clusters."""
    k, seed = model.n_clusters, model.random_state
    if hasattr(model, "batch_size"):
        local, matrix = backend.at_hand(matrix) if matrix.reads_again else (backend, matrix)
        found = _mini_batch(local, matrix, k, seed)
    else:
        found = lloyd(*backend.at_hand(matrix), k, check_random_state(seed))
    model.__dict__.update(
        cluster_centers_=to_host(found.centres),
        labels_=to_host(found.labels),
        inertia_=found.inertia,
        n_iter_=found.n_iter,
        n_features_in_=matrix.shape[1],
        _n_features_out=k,  # these two are what its `transform` and `predict` read
        _n_threads=1,
    )
