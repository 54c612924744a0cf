"""Every call into cuML. It is imported only to be used: that replaces CuPy's allocator."""

import sys
from collections.abc import Mapping
from importlib.util import find_spec
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from cpu_fallback.indexes.space import UNCLAMPED
from cpu_fallback.request import Advance, Found, Request, Rows
from gpuimb._core.arrays import Array, Device, device_of, wait_for
from gpuimb._core.types import Estimator, Seed
from gpuimb.backend.base import logger
from gpuimb.backend.cuda.index import CudaIndex
from gpuimb.backend.cuda.launch import Kernel
from gpuimb.backend.cuda.layout import Placed
from gpuimb.exceptions import BackendError

_SPARE_CANDIDATES = 8
_MOST_CANDIDATES = 1024


def wanted(engine: str) -> bool:
    if engine == "cupy":
        return False
    installed = "cuml" in sys.modules or find_spec("cuml") is not None
    if engine == "cuml" and not installed:
        raise BackendError(
            "engine='cuml' is set, but cuML is not installed. Install gpuimb's rapids-cu12 or "
            "rapids-cu13 extra, or set engine='auto'."
        )
    return installed


def supplies(job: str, engine: str, device: Device, *, sparse: bool) -> bool:
    """Whether the default model for this job is cuML's."""
    # cuML keeps one handle a thread, tied to the GPU that first used it, and takes no other.
    if engine == "auto" and device != 0:
        return False
    return wanted(engine) and (job == "svm" or not sparse)


def plain_numbers(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Parameters as Python numbers.

    cuML's forest would take a NumPy int for a share of the rows.
    """
    return {name: v.item() if isinstance(v, np.generic) else v for name, v in parameters.items()}


def forest_takes(forest: Estimator, parameters: Mapping[str, Any]) -> bool:
    """Whether cuML's forest has these parameters, and reads them as scikit-learn's would."""
    return (
        parameters.keys() <= forest.get_params().keys()
        and not isinstance(parameters.get("max_samples", 1.0), Integral | None)
        and parameters.get("class_weight") != "balanced_subsample"
        and not isinstance(parameters.get("class_weight"), list)
        and not callable(parameters.get("oob_score"))
    )


def model(job: str, *, random_state: Seed, **parameters: Any) -> Any:
    import cuml

    models = {
        "kmeans": cuml.KMeans,
        "minibatch_kmeans": cuml.KMeans,  # cuML has no mini-batch form
        "svm": cuml.SVC,
        "forest": cuml.RandomForestClassifier,
    }
    logger.info("Using cuML's %s", models[job].__name__)
    if job == "forest":
        parameters.setdefault("max_depth", None)  # before 26.8 it stops at 16
    seed = int(check_random_state(random_state).randint(2**31 - 1))
    return models[job](random_state=seed, output_type="cupy", **plain_numbers(parameters))


class CumlIndex:
    """Takes candidates from cuML and ranks them exactly.

    cuML works in float32, so a row that it left out could be a little nearer than one it listed.
    Where that could change a query's answer, our own search answers instead.
    """

    name = "cuML"
    is_reusable = False

    def __init__(self, own: CudaIndex, k: int) -> None:
        import cuml

        self.own, self.n_candidates = own, min(k + 1 + _SPARE_CANDIDATES, own.n)
        points, norms = self._points(own.references)
        self.usable = self.n_candidates <= _MOST_CANDIDATES and bool((norms < UNCLAMPED).all())
        if self.usable:
            logger.info("Using cuML's NearestNeighbors for candidates")
            self.model = cuml.NearestNeighbors(n_neighbors=self.n_candidates, algorithm="brute")
            self.model.fit(points)

    def _points(self, tile: Rows) -> tuple[Array, Array]:
        """A tile's rows, centred and scaled, and their squared lengths."""
        placed = Placed(tile, self.own.frame)
        points, norms = placed.as_floats(), placed.lengths**2
        wait_for(device_of(points))
        return points, norms

    def scan(self, request: Request, advance: Advance) -> None:
        import cuml

        own, xp, n = self.own, self.own.xp, len(request.queries.ids)
        queries, found = request.queries, request.found
        if not self.usable:
            own.scan(request, advance)
            return
        points, norms = self._points(queries)
        with cuml.using_output_type("cupy"):  # a global setting would override the model's own
            distances, positions = self.model.kneighbors(points)
        wait_for(device_of(points))
        ranked, space = Found(*(array.copy() for array in found)), own.frame.space
        Kernel("prepare", "enter_candidates", queries.source.dtype).over(
            n,
            *(queries.source, queries.positions, queries.tags, n, *own.references, points.shape[1]),
            *(xp.ascontiguousarray(positions, np.int64), self.n_candidates, request.k),
            *(ranked.keys, ranked.ids),
        )

        kth = ranked.keys[:, -1] * space.scale**2
        # A rival's squared norm is at most 2 (norms + kth). The constant allows for tensor cores.
        error = (space.rounding + 2.0**-14) * 3 * (norms + kth) + space.floor**2
        proven = kth + error < xp.square(distances.max(axis=1).astype(np.float64))
        request.put(proven, ranked.part(proven))
        doubtful = xp.flatnonzero(~proven)
        advance(n - len(doubtful))
        if len(doubtful):
            own.scan(rest := request.for_queries(doubtful), advance)
            request.put(doubtful, rest.found)
