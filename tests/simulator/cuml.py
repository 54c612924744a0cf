"""A stand-in for cuML, over scikit-learn, with the traits of the real one that could hurt us.

`make test-rapids` holds it to the real one.
"""

import math
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

import cupy
import cupyx.scipy.sparse
import numpy as np
from scipy.sparse import issparse
from sklearn import cluster, ensemble, svm
from sklearn.base import BaseEstimator, ClassifierMixin, ClusterMixin

global_settings = SimpleNamespace(output_type=None)


@contextmanager
def using_output_type(output_type):
    before, global_settings.output_type = global_settings.output_type, output_type
    try:
        yield before
    finally:
        global_settings.output_type = before


def _read(array):
    """On a stream of its own, as cuML may: work that the caller has queued is not waited for."""
    return array.get(cupy.cuda.Stream(non_blocking=True))


def _written(values):
    """Queued on such a stream, and so not there until the device is waited for."""
    out = cupy.empty(values.shape, values.dtype)
    cupy.cuda.get_current_stream().synchronize()
    out.set(np.ascontiguousarray(values), cupy.cuda.Stream(non_blocking=True))
    return out


class _Model(BaseEstimator):
    __module__ = "cuml.stand_in"
    _takes_sparse = False

    def __init_subclass__(cls):
        cls.__module__ = "cuml.stand_in"

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._takes_sparse
        return tags

    def _rows(self, X):
        if issparse(X) or cupyx.scipy.sparse.issparse(X):
            if not self._takes_sparse:
                raise TypeError("Sparse data was passed, but dense data is required.")
            return X if issparse(X) else X.get()
        assert isinstance(X, cupy.ndarray), "rows went to cuML through the host"
        return _read(X)

    def _get_output_type(self):
        return global_settings.output_type or self.output_type

    def _output(self, array):
        kind = self._get_output_type()
        if kind == "pandas":
            pandas = import_module("pandas")
            return pandas.Series(array) if array.ndim == 1 else pandas.DataFrame(array)
        return array if kind == "numpy" else _written(array)

    def as_sklearn(self):
        parameters = self.get_params()
        del parameters["output_type"]
        assert parameters["random_state"] is None or type(parameters["random_state"]) is int
        return self._twin(**parameters)


class KMeans(ClusterMixin, _Model):
    _twin = cluster.KMeans

    def __init__(self, *, n_clusters=8, random_state=None, output_type=None):
        self.n_clusters, self.random_state, self.output_type = n_clusters, random_state, output_type

    def fit(self, X, y=None):
        self._fitted = self.as_sklearn().fit(self._rows(X))
        return self

    @property
    def cluster_centers_(self):
        return self._output(self._fitted.cluster_centers_)

    @property
    def labels_(self):
        return self._output(self._fitted.labels_)

    def fit_predict(self, X, y=None):
        return self.fit(X).labels_

    def predict(self, X):
        return self._output(self._fitted.predict(self._rows(X)))


class _Classifier(ClassifierMixin, _Model):
    def fit(self, X, y, sample_weight=None):
        rows, weights = self._rows(X), None if sample_weight is None else _read(sample_weight)
        self._fitted = self._solver(rows.shape[0]).fit(rows, _read(y), sample_weight=weights)
        self.classes_ = self._fitted.classes_
        return self

    def _solver(self, n_rows):
        return self.as_sklearn()

    def predict(self, X):
        return self._output(self._fitted.predict(self._rows(X)))


class SVC(_Classifier):
    _twin = svm.SVC
    _takes_sparse = True

    def __init__(self, *, gamma="scale", class_weight=None, random_state=None, output_type=None):
        self.gamma, self.class_weight = gamma, class_weight
        self.random_state, self.output_type = random_state, output_type

    @property
    def support_(self):
        """With several classes, rows repeat."""
        return self._output(np.tile(self._fitted.support_, len(self.classes_) - 1))


class RandomForestClassifier(_Classifier):
    _twin = ensemble.RandomForestClassifier

    def __init__(
        self,
        *,
        n_estimators=100,
        max_depth=None,
        max_samples=1.0,
        min_samples_leaf=1,
        class_weight=None,
        random_state=None,
        output_type=None,
    ):
        self.n_estimators, self.max_depth, self.max_samples = n_estimators, max_depth, max_samples
        self.min_samples_leaf, self.class_weight = min_samples_leaf, class_weight
        self.random_state, self.output_type = random_state, output_type

    def _solver(self, n_rows):
        """Only a Python int is a count, and `max_samples` is always a share."""
        if not isinstance(self.max_depth, int | None):
            raise ValueError("max_depth must be a positive integer or None")
        leaf = self.min_samples_leaf
        return self.as_sklearn().set_params(
            min_samples_leaf=leaf if isinstance(leaf, int) else math.ceil(leaf * n_rows),
            max_samples=round(self.max_samples * n_rows),
        )

    def predict_proba(self, X):
        return self._output(self._fitted.predict_proba(self._rows(X)))


class NearestNeighbors(_Model):
    """Float32, the expanded distance, and ties in the opposite order to ours."""

    _takes_sparse = True

    def __init__(self, *, n_neighbors=5, algorithm="auto", output_type=None):
        self.n_neighbors, self.algorithm, self.output_type = n_neighbors, algorithm, output_type

    def _dense(self, X):
        rows = self._rows(X)
        return (rows.toarray() if issparse(rows) else rows).astype(np.float32)

    def fit(self, X):
        self._points = self._dense(X)[::-1]
        return self

    def kneighbors(self, X, n_neighbors=None):
        queries, points, k = self._dense(X), self._points, self.n_neighbors
        assert (n_neighbors or k) <= len(points)
        squared = (
            (queries**2).sum(axis=1)[:, None] - 2 * queries @ points.T + (points**2).sum(axis=1)
        )
        order = np.argsort(squared, axis=1, kind="stable")[:, : n_neighbors or k]
        distances = np.sqrt(np.take_along_axis(squared, order, axis=1).clip(0))
        return self._output(distances), self._output(len(points) - 1 - order)

    def kneighbors_graph(self, X):
        raise AssertionError("gpuimb has no use for the graph")


MODELS = KMeans, SVC, RandomForestClassifier, NearestNeighbors

module = ModuleType("cuml")
module.__spec__ = ModuleSpec("cuml", None)
for _item in (*MODELS, using_output_type):
    setattr(module, _item.__name__, _item)
