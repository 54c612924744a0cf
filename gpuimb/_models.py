"""Hand rows to another library's estimator in the form that it takes, and read its answers."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from gpuimb._data import Data
from gpuimb._features import Features
from gpuimb._in_codes import in_codes
from gpuimb.backend.arrays import Array, move, namespace, to_host, wait_for
from gpuimb.backend.matrix import Matrix
from gpuimb.containers import open_container

_BUCKETS = 16


def library_of(estimator: Any) -> str:
    return type(estimator).__module__.partition(".")[0]


def is_passthrough(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def reads_device(estimator: Any) -> bool:
    """A pipeline does only if all its steps do, since nothing moves data between them."""
    if hasattr(estimator, "steps"):
        return all(reads_device(step) for _, step in estimator.steps if not is_passthrough(step))
    if library_of(estimator) == "xgboost":
        return str(estimator.device).startswith(("cuda", "gpu"))
    return library_of(estimator) in ("cuml", "gpuimb")


def needs_codes(estimator: Any) -> bool:
    """A device holds no text, and XGBoost takes only 0, 1, 2 and so on, wherever it runs."""
    last = estimator
    while hasattr(last, "steps"):
        last = last.steps[-1][1]
    return library_of(last) == "xgboost" or reads_device(estimator)


def clone_for(estimator: Any, classes: Array) -> Any:
    """A clone to be fitted on codes if it `needs_codes`, and otherwise on the labels."""
    return in_codes(estimator, classes) if needs_codes(estimator) else clone(estimator)


def as_array(result: Any) -> Array:
    """Whatever an estimator returned, as a NumPy or CuPy array of the same shape."""
    container = open_container(result)
    wait_for(container.device)
    return container.unconverted().reshape(container.shape)


def seed_estimator(estimator: Any, rng: np.random.RandomState) -> Any:
    """Draw every nested `random_state`, in the order in which scikit-learn's ensembles do."""
    names = sorted(n for n in estimator.get_params() if n.split("__")[-1] == "random_state")
    return estimator.set_params(**{name: rng.randint(2**31 - 1) for name in names})


def embedded(features: Features) -> Matrix:
    """For models that know only numbers: each category as one of a fixed number of indicators."""
    matrix, metric, n_numeric = features.searched(), features.metric, features.n_numeric
    if not metric.n_codes:
        return matrix

    def spread_codes(values: Array) -> Array:
        xp = namespace(values)
        hot = values[:, n_numeric:, None] % _BUCKETS == xp.arange(_BUCKETS)
        scaled = hot.reshape(len(values), -1) * (metric.penalty / 2) ** 0.5
        return xp.concatenate([values[:, :n_numeric], scaled], axis=1)

    return matrix.mapped(spread_codes, n_numeric + metric.n_codes * _BUCKETS, matrix.dtype)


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
        return matrix.gather_sparse(selected)
    values = move(matrix.gather(selected), device)
    wait_for(device)
    return values


def model_labels(data: Data, estimator: Any) -> Array:
    """The labels themselves, which a `class_weight` may name, unless they must be numbers."""
    if needs_codes(estimator):
        return data.codes if reads_device(estimator) else to_host(data.codes)
    labels = data.host_labels()
    return np.asarray(labels.tolist()) if labels.dtype == object else labels


def without_device_state(estimator: Any, fitted: tuple[str, ...]) -> Any:
    """A default cuML model as its scikit-learn twin, so that the sampler pickles anywhere."""
    if library_of(estimator) != "cuml":
        return estimator
    twin = clone(estimator).as_sklearn()
    for name in fitted:
        setattr(twin, name, to_host(as_array(getattr(estimator, name))))
    return twin


def cluster_labels(data: Data, matrix: Matrix, clusterer: Any) -> Array:
    """Fit a clusterer to every row. Our own reads the matrix where it is."""
    if hasattr(clusterer, "_fit_on"):
        return clusterer._fit_on(data.backend, matrix)
    rows = model_rows(data, matrix, clusterer)
    labels = clusterer.fit_predict(rows) if hasattr(clusterer, "fit_predict") else None
    labels = clusterer.fit(rows).predict(rows) if labels is None else labels
    return data.backend.asarray(as_array(labels).ravel())
