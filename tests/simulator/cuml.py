"""A stand-in for cuML, over scikit-learn, with the traits of the real one that could hurt us."""

from importlib.machinery import ModuleSpec
from types import ModuleType

import cupy
import numpy as np
from sklearn import cluster, ensemble, svm
from sklearn.base import BaseEstimator, ClassifierMixin

calls = []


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

    def __init_subclass__(cls):
        cls.__module__ = "cuml.stand_in"

    def _rows(self, X):
        assert isinstance(X, cupy.ndarray), "rows went to cuML through the host"
        calls.append(type(self).__name__)
        return _read(X)

    def as_sklearn(self):
        parameters = self.get_params()
        del parameters["output_type"]
        assert parameters["random_state"] is None or type(parameters["random_state"]) is int
        return self.twin(**parameters)


class KMeans(_Model):
    twin = cluster.KMeans

    def __init__(self, *, n_clusters=8, random_state=None, output_type=None):
        self.n_clusters, self.random_state, self.output_type = n_clusters, random_state, output_type

    def fit(self, X, y=None):
        self._fitted = self.as_sklearn().fit(self._rows(X))
        self.cluster_centers_ = _written(self._fitted.cluster_centers_)
        self.labels_ = _written(self._fitted.labels_)
        return self

    def fit_predict(self, X, y=None):
        return self.fit(X).labels_

    def predict(self, X):
        return _written(self._fitted.predict(self._rows(X)))


class _Classifier(ClassifierMixin, _Model):
    def fit(self, X, y, sample_weight=None):
        weights = None if sample_weight is None else _read(sample_weight)
        self._fitted = self.as_sklearn().fit(self._rows(X), _read(y), sample_weight=weights)
        self.classes_ = _written(self._fitted.classes_)
        return self

    def predict(self, X):
        return _written(self._fitted.predict(self._rows(X)))


class SVC(_Classifier):
    twin = svm.SVC

    def __init__(self, *, gamma="scale", random_state=None, output_type=None):
        self.gamma, self.random_state, self.output_type = gamma, random_state, output_type

    @property
    def support_(self):
        """With several classes, rows repeat."""
        return _written(np.tile(self._fitted.support_, len(self.classes_) - 1))


class RandomForestClassifier(_Classifier):
    twin = ensemble.RandomForestClassifier

    def __init__(self, *, n_estimators=100, max_depth=None, random_state=None, output_type=None):
        self.n_estimators, self.max_depth, self.random_state = n_estimators, max_depth, random_state
        self.output_type = output_type

    def predict_proba(self, X):
        return _written(self._fitted.predict_proba(self._rows(X)))


class NearestNeighbors(_Model):
    """Float32, the expanded distance, and ties in the opposite order to ours."""

    def __init__(self, *, n_neighbors=5, algorithm="auto", output_type=None):
        self.n_neighbors, self.algorithm, self.output_type = n_neighbors, algorithm, output_type

    def fit(self, X):
        self._points = self._rows(X).astype(np.float32)[::-1]
        return self

    def kneighbors(self, X, n_neighbors=None):
        queries, points, k = self._rows(X).astype(np.float32), self._points, self.n_neighbors
        assert (n_neighbors or k) <= len(points)
        squared = (
            (queries**2).sum(axis=1)[:, None] - 2 * queries @ points.T + (points**2).sum(axis=1)
        )
        order = np.argsort(squared, axis=1, kind="stable")[:, : n_neighbors or k]
        distances = np.sqrt(np.take_along_axis(squared, order, axis=1).clip(0))
        return _written(distances), _written(len(points) - 1 - order)

    def kneighbors_graph(self, X):
        raise AssertionError("gpuimb has no use for the graph")


module = ModuleType("cuml")
module.__spec__ = ModuleSpec("cuml", None)
for _model in (KMeans, SVC, RandomForestClassifier, NearestNeighbors):
    setattr(module, _model.__name__, _model)
