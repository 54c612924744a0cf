"""The models inside samplers (k-means, an SVM, trees), and the rows that they are given."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.random import RandomState
from numpy.typing import DTypeLike
from sklearn.utils import get_tags

from cpu_fallback.categories import width_with_indicators, with_indicators
from cpu_fallback.request import Metric
from gpuimb._core.arrays import Array, cast, move, move_sparse, namespace, to_host, wait_for
from gpuimb._core.recipe import Layout, Recipe, Take
from gpuimb._core.types import Estimator, Table
from gpuimb._inputs.features import Features
from gpuimb._interop import answers
from gpuimb._interop.estimators import (
    as_array,
    clone_for,
    library_of,
    needs_codes,
    reads_device,
    seed_estimator,
    without_device_state,
)
from gpuimb._sampling import default_models
from gpuimb._sampling.working_set import fit_svm
from gpuimb.backend.base import Backend
from gpuimb.backend.building.resampled import resampled
from gpuimb.backend.building.room import as_size
from gpuimb.backend.matrix import Dense, Matrix
from gpuimb.backend.search import Search

_BUCKETS = 16


def _spread(metric: Metric, values: Array) -> Array:
    return with_indicators(cast(values, np.float64), metric, _BUCKETS, namespace(values))


def rows_for(model: Estimator, backend: Backend, matrix: Matrix, rows: Array | slice) -> Any:
    """Some of a matrix's rows, in the form and on the device that the model reads."""
    if matrix.is_sparse:
        if library_of(model) == "cuml" and not get_tags(model).input_tags.sparse:
            raise ValueError(
                f"cuML's {type(model).__name__} takes no sparse X. Pass a scikit-learn "
                "estimator, or None for the default."
            )
        return move_sparse(matrix.gather_sparse(rows), None)
    device = backend.device if reads_device(model) else None
    values = move(matrix.gather(rows), device)
    wait_for(device)
    return values


def refuse_distributed(model: Estimator) -> NotImplementedError:
    return NotImplementedError(
        f"{type(model).__name__} needs its rows in one process, and X is a Dask collection. Use a "
        "sampler that needs no such model, or call X.compute() first."
    )


def _verdicts(models: Sequence[Any], taught: Array, rows: Any) -> Array:
    def of_all(X: Table) -> Array:
        X = answers.as_read_by(models[0], X)
        codes = [answers.predicted_codes(model, X, taught) for model in models]
        return namespace(codes[0]).stack(codes, axis=1)

    return answers.where_readable(models[0], of_all, rows)


def _probabilities(model: Estimator, taught: Array, rows: Any) -> Array:
    return answers.where_readable(model, partial(answers.probabilities, model, labels=taught), rows)


class Models:
    """Fits models on some rows and asks them about others. Get one from `data.models`.

    A model sees the numbers as the search does, and each category as 16 hashed indicators.
    """

    def __init__(self, backend: Backend, features: Features, codes: Array, classes: Array) -> None:
        self._backend, self._codes, self._classes = backend, codes, classes
        self._matrix, metric = features.searched(), features.metric
        if metric.n_codes:
            width = width_with_indicators(self._matrix.shape[1], metric, _BUCKETS)
            self._matrix = self._matrix.mapped(partial(_spread, metric), width, self._matrix.dtype)

    def default(self, job: str, **parameters: Any) -> Any:
        """The back end's "kmeans", "minibatch_kmeans", "svm" or "forest"."""
        return self._backend.model(job, sparse=self._matrix.is_sparse, **parameters)

    def clone(self, estimator: Estimator, rng: RandomState | None = None) -> Any:
        """A copy that `fit` can take, with its seeds drawn from `rng` if that is given."""
        model = clone_for(estimator, self._classes)
        return model if rng is None else seed_estimator(model, rng)

    def n_threads(self, model: Estimator) -> int:
        """How many such models may be fitted at once."""
        on_host = self._backend.device is None and library_of(model) == "sklearn"
        return int(getattr(self._backend, "n_threads", 1)) if on_host else 1

    def _taught(self, model: Estimator) -> Array:
        """The labels to teach a model: the user's own, which `class_weight` may name, or else
        codes.
        """
        if needs_codes(model):
            return np.arange(len(self._classes), dtype=np.int32)
        return (
            np.asarray(self._classes.tolist()) if self._classes.dtype == object else self._classes
        )

    def _rows(self, model: Estimator, rows: Array | None) -> Any:
        matrix = self._matrix
        if matrix.is_distributed:
            if rows is None or 2 * len(rows) > len(matrix):
                raise refuse_distributed(model)
            size = len(rows) * matrix.shape[1] * matrix.dtype.itemsize
            if size > self._backend.working_memory:
                raise MemoryError(
                    f"{type(model).__name__} needs {len(rows):,} rows in one process, which take "
                    f"{as_size(size)}. Raise working_memory above that."
                )
        selected = slice(0, len(matrix)) if rows is None else rows
        return rows_for(model, self._backend, matrix, selected)

    def _labels(self, model: Estimator, rows: Array | None, y: Array | None = None) -> Array:
        device = self._backend.device if reads_device(model) else None
        if y is not None:
            return move(y, device)
        codes = self._codes if rows is None else self._codes[self._backend.asarray(rows)]
        return move(codes, device) if needs_codes(model) else self._taught(model)[to_host(codes)]

    def fit(self, model: Estimator, rows: Array | None = None, y: Array | None = None) -> Any:
        """Fit on some rows, or all. A classifier learns their labels, or `y`: 0, 1 and so on."""
        is_clusterer = hasattr(model, "n_clusters")
        labels = () if is_clusterer else (self._labels(model, rows, y),)
        model.fit(self._rows(model, rows), *labels)  # the rows last, since they wait for the device
        return model

    def _fit_default(self, model: Estimator, rows: Array | None = None) -> None:
        """`fit`, for a `default` k-means or SVM, which has a quicker road to the same model."""
        backend, matrix = self._backend, self._matrix
        is_small = len(matrix) <= default_models.FULL_FIT_ROWS
        if library_of(model) == "cuml":
            self.fit(model, rows)
        elif not hasattr(model, "n_clusters"):
            if is_small or matrix.is_distributed:
                self.fit(model)
            else:
                fit_svm(model, backend, matrix, to_host(self._codes), self._taught(model))
        elif matrix.stays_sparse:
            self.fit(model, rows)
        else:
            if rows is not None:
                matrix = resampled(matrix, Recipe([Take(rows)], backend.device), Layout())
            if (is_small and rows is not None) or not default_models.follows_scikit_learn():
                model.fit(to_host(backend.at_hand(matrix)[1].gather(slice(0, len(matrix)))))
            else:
                default_models.fit_kmeans(model, backend, matrix)

    def _of_every_row(self, function: Any, width: int, dtype: DTypeLike) -> Array:
        matrix = self._matrix
        if not matrix.stays_sparse:
            return self._backend.fetch(matrix.mapped(function, width, dtype), slice(0, len(matrix)))
        whole = move_sparse(matrix.gather_sparse(slice(0, len(matrix))), None)
        return self._backend.asarray(function(whole).astype(dtype))

    def predict(self, models: Sequence[Any]) -> Array:
        """The class code that each of some like classifiers gives each row, a column for each."""
        function = partial(_verdicts, models, self._taught(models[0]))
        return self._of_every_row(function, len(models), np.float32).astype(np.int32)

    def predict_proba(self, model: Estimator, rows: Array | None = None) -> Array:
        """For some rows, or all, the probability of each class that the model was fitted on."""
        if rows is not None:
            return self._backend.asarray(as_array(model.predict_proba(self._rows(model, rows))))
        taught = to_host(as_array(model.classes_))
        return self._of_every_row(partial(_probabilities, model, taught), len(taught), np.float64)

    def cluster(
        self, clusterer: Estimator, once_seeded: Callable[[], object] | None = None
    ) -> Array:
        """Fit a clusterer to every row, and give each row's cluster.

        `once_seeded` is called as soon as the clusterer is known to have made its last random draw.
        """
        once_seeded = once_seeded or (lambda: None)
        if hasattr(clusterer, "_fit_on"):  # it reads the matrix where it is
            return clusterer._fit_on(self._backend, self._matrix, once_seeded)
        rows = self._rows(clusterer, None)
        labels = clusterer.fit_predict(rows) if hasattr(clusterer, "fit_predict") else None
        labels = clusterer.fit(rows).predict(rows) if labels is None else labels
        once_seeded()
        return self._backend.asarray(as_array(labels).ravel())

    def rows_kept_by(self, sampler: Estimator) -> Array:
        """Run any library's under-sampler on all the rows, and give its `sample_indices_`."""
        sampler.fit_resample(self._rows(sampler, None), self._labels(sampler, None))
        return self.attribute(sampler, "sample_indices_")

    def attribute(self, model: Estimator, name: str) -> Array:
        """A fitted model's array, as one of `data.xp`'s."""
        return self._backend.xp.ascontiguousarray(
            self._backend.asarray(as_array(getattr(model, name)))
        )

    def nearest_to(self, points: Array, rows: Array) -> Array:
        """For each point in the models' own columns, such as a centre, the nearest of `rows`."""
        search, asking = Search(self._backend, self._matrix), self._backend.xp.arange(len(points))
        return search._nearest_to(Dense(points), asking, rows, 1).rows[:, 0]

    def portable(self, model: Estimator, *fitted: str) -> Any:
        """A `default` model in a form that unpickles with no GPU, with these fitted attributes."""
        return without_device_state(model, fitted)
