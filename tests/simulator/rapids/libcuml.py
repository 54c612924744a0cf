"""scikit-learn in the place of libcuml's solvers, under cuML's own estimators.

Each replaces the one method that calls into C++, and leaves what that method leaves.
"""

import math
from importlib import import_module
from types import SimpleNamespace

import cuml
import cupy
import cupyx.scipy.sparse
import numpy as np
import treelite
from cuml.common.classification import process_class_weight
from cuml.ensemble.randomforest_common import compute_max_features
from cuml.internals.validation import check_array, check_inputs, check_random_seed
from sklearn import cluster, ensemble, linear_model, svm
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel

_FLOATS = "float32", "float64"
_IS_OLD = cuml.__version__ < "26.08"  # which keeps its arrays in a class of its own


def _read(array):
    """What the caller has queued on a stream of its own is not waited for."""
    if hasattr(array, "to_output"):
        array = array.to_output("cupy")
    return array.get(cupy.cuda.Stream.null) if hasattr(array, "get") else array


def _written(values):
    with cupy.cuda.Stream.null:
        return cupy.asarray(values)


def _stored(values, **options):
    array = _written(values)
    return import_module("cuml.internals.array").CumlArray(array, **options) if _IS_OLD else array


def _seed(model):
    return 0 if model.random_state is None else check_random_seed(model.random_state)


def _as_fit(method):
    internals = cuml.internals
    return (internals.reflect(reset="type") if _IS_OLD else internals.mlfunc(set_input_type=True))(
        method
    )


def _fit_kmeans(self, X, y=None, sample_weight=None, **_):
    X, weights = check_inputs(self, X, sample_weight=sample_weight, dtype=_FLOATS, reset=True)
    solver = cluster.KMeans(self.n_clusters, n_init=1, random_state=_seed(self))
    solver.fit(_read(X), sample_weight=_read(weights))
    self.cluster_centers_, self.labels_ = _stored(solver.cluster_centers_), _stored(solver.labels_)
    self.inertia_, self.n_iter_ = solver.inertia_, solver.n_iter_
    return self


def _predict_kmeans(self, X, **_):
    X = _read(check_inputs(self, X, dtype=_FLOATS))
    squares = euclidean_distances(X, _read(self.cluster_centers_), squared=True)
    return _stored(squares.argmin(axis=1).astype(np.int32)), squares.min(axis=1).sum()


def _dense(X):
    X = _read(X)
    return X.toarray() if hasattr(X, "toarray") else X


def _fit_svm(self, X, y, sample_weight=None):
    self._gamma, self._sparse = float(self._get_gamma(X)), cupyx.scipy.sparse.issparse(X)
    solver = svm.SVC(C=self.C, gamma=self._gamma).fit(_dense(X), _read(y), _read(sample_weight))
    self.support_ = _stored(solver.support_)
    for name in "support_vectors_", "dual_coef_", "intercept_":
        setattr(self, name, _stored(getattr(solver, name).astype(X.dtype)))
    self.n_support_, self.fit_status_, self.shape_fit_ = len(solver.support_), 0, X.shape
    self.n_iter_, self._probA, self._probB = solver.n_iter_, np.empty(0), np.empty(0)


def _predict_svm(self, X, **_):
    X = _dense(check_inputs(self, X, dtype=_FLOATS, accept_sparse="csr"))
    likeness = rbf_kernel(X, _read(self.support_vectors_), self._gamma)
    return _stored(likeness @ _read(self.dual_coef_)[0] + _read(self.intercept_))


def _fit_logistic(model, X, y, sample_weight=None, *, class_weight, **_):
    options = {"dtype": _FLOATS, "accept_sparse": "csr", "y_dtype": None, "return_classes": True}
    X, y, weights, classes = check_inputs(model, X, y, sample_weight, **options, reset=True)
    weights = process_class_weight(classes, y, class_weight, weights, dtype=X.dtype)[1]
    solver = linear_model.LogisticRegression(C=model.C, max_iter=1000)
    solver.fit(_read(X), _read(y), _read(weights))
    coefficients = (_written(a.astype(X.dtype)) for a in (solver.coef_, solver.intercept_))
    return *coefficients, int(solver.n_iter_[0]), 0.0, classes


def _fit_forest(self, X, y, sample_weight=None):
    """Only a Python int is a count, and `max_samples` is always a share."""
    if not isinstance(self.max_depth, int | None | str):
        raise ValueError("max_depth must be a positive integer or None")
    (n, width), leaf = X.shape, self.min_samples_leaf
    self._n_samples, self._n_samples_bootstrap = n, round(self.max_samples * n)
    solver = ensemble.RandomForestClassifier(
        self.n_estimators,
        max_depth=16 if isinstance(self.max_depth, str) else self.max_depth,
        max_features=compute_max_features(self.max_features, width),
        max_samples=self._n_samples_bootstrap,
        min_samples_leaf=leaf if isinstance(leaf, int) else math.ceil(leaf * n),
        random_state=_seed(self),
    ).fit(_read(X), _read(y), _read(sample_weight))
    self._treelite_model_bytes = treelite.sklearn.import_model(solver).serialize_bytes()
    self.n_outputs_, self.feature_importances_ = 1, solver.feature_importances_
    self._nvforest_model = None
    return self


class _Inference:
    """Treelite's own reference, in the place of nvForest."""

    forest = SimpleNamespace(get_dtype=lambda: np.float32)

    def __init__(self, model, **_):
        self._trees = treelite.Model.deserialize_bytes(model._treelite_model_bytes)

    def predict_proba(self, X):
        return _written(treelite.gtil.predict(self._trees, _read(X))[:, 0])

    def predict(self, X, threshold):
        return _written(_read(self.predict_proba(X)).argmax(axis=1))


def _kneighbors(self, X, k, *_, **__):
    """Float32, the expanded distance, and ties in the opposite order to ours."""
    queries, points = _read(check_array(X, dtype="float32")), _read(self._fit_X)[::-1]
    squares = (queries**2).sum(axis=1)[:, None] - 2 * queries @ points.T + (points**2).sum(axis=1)
    order = np.argsort(squares, axis=1, kind="stable")[:, :k]
    distances = np.sqrt(np.take_along_axis(squares, order, axis=1).clip(0))
    return _written(distances), _written(len(points) - 1 - order), *[None] * _IS_OLD


def install():
    cupy.ndarray.__matmul__ = lambda a, b: cupy.asarray(a.get() @ b.get())  # for cuBLAS
    cuml.KMeans.fit, cuml.KMeans._predict_labels_inertia = _as_fit(_fit_kmeans), _predict_kmeans
    cuml.SVC._fit, cuml.SVC._predict = _fit_svm, _predict_svm
    import_module("cuml.linear_model.logistic_regression").fit_qn = _fit_logistic
    cuml.RandomForestClassifier._fit_forest = _fit_forest
    cuml.RandomForestClassifier.as_nvforest = lambda model, **_: _Inference(model)
    cuml.NearestNeighbors._kneighbors_dense = _kneighbors
