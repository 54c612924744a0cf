"""The models inside samplers (k-means, an SVM, a forest), and the rows that they are given."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from cpu_fallback.categories import width_with_indicators, with_indicators
from cpu_fallback.request import Metric
from gpuimb._core.arrays import Array, cast, move, move_sparse, namespace, to_host, wait_for
from gpuimb._inputs.features import Features
from gpuimb._interop.estimators import (
    as_array,
    library_of,
    needs_codes,
    reads_device,
)
from gpuimb._sampling.data import Data
from gpuimb.backend.matrix import Matrix

_BUCKETS = 16


def embedded(features: Features) -> Matrix:
    """For models that know only numbers: each category as one of a fixed number of indicators."""
    matrix, metric = features.searched(), features.metric
    if not metric.n_codes:
        return matrix
    width = width_with_indicators(matrix.shape[1], metric, _BUCKETS)
    return matrix.mapped(partial(_spread, metric), width, matrix.dtype)


def _spread(metric: Metric, values: Array) -> Array:
    return with_indicators(cast(values, np.float64), metric, _BUCKETS, namespace(values))


def default_model(data: Data, job: str, **parameters: Any) -> Any:
    return data.backend.model(job, sparse=embedded(data.features).is_sparse, **parameters)


def model_rows(data: Data, matrix: Matrix, estimator: Any, rows: Array | None = None) -> Any:
    if matrix.is_distributed:
        raise NotImplementedError(
            f"{type(estimator).__name__} needs its rows in one process, and X is a Dask "
            "collection. Use a sampler that needs no such model, or call X.compute() first."
        )
    selected = slice(0, len(matrix)) if rows is None else rows
    device = data.backend.device if reads_device(estimator) else None
    if matrix.is_sparse:
        if library_of(estimator) == "cuml" and not get_tags(estimator).input_tags.sparse:
            raise ValueError(
                f"cuML's {type(estimator).__name__} takes no sparse X. Pass a scikit-learn "
                "estimator, or None for the default."
            )
        return move_sparse(matrix.gather_sparse(selected), None)
    values = move(matrix.gather(selected), device)
    wait_for(device)
    return values


def model_labels(data: Data, estimator: Any) -> Array:
    """The labels themselves, which a `class_weight` may name, unless they must be numbers."""
    if needs_codes(estimator):
        return data.codes if reads_device(estimator) else to_host(data.codes)
    labels = data.host_labels()
    return np.asarray(labels.tolist()) if labels.dtype == object else labels


def cluster_labels(data: Data, matrix: Matrix, clusterer: Any) -> Array:
    """Fit a clusterer to every row. Our own reads the matrix where it is."""
    if hasattr(clusterer, "_fit_on"):
        return clusterer._fit_on(data.backend, matrix)
    rows = model_rows(data, matrix, clusterer)
    labels = clusterer.fit_predict(rows) if hasattr(clusterer, "fit_predict") else None
    labels = clusterer.fit(rows).predict(rows) if labels is None else labels
    return data.backend.asarray(as_array(labels).ravel())
