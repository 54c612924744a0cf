"""Any labels, for a classifier that can learn only 0, 1, 2 and so on."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if

from gpuimb._core.arrays import Array, device_of, move, to_host
from gpuimb._core.types import Estimator, PerRow, Table
from gpuimb._interop.estimators import as_array, last_step, library_of
from gpuimb._interop.in_codes import in_codes
from gpuimb._interop.placement import host_array, labels_at, place_of
from gpuimb._learning.stopping import on_rows, own_name
from gpuimb._y.classes import read_labels


def _offered(name: str) -> Any:
    return available_if(lambda self: hasattr(self.estimator, name))


class CodedClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Fits its estimator on each label's place in `classes_`, and answers with the labels."""

    _hands_on_fit_parameters = True

    _reads_what_its_estimator_does = True

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator

    def __getattr__(self, name: str) -> Any:
        if name.endswith("_") and not name.startswith("_") and "estimator_" in vars(self):
            return getattr(self.estimator_, name)
        return object.__getattribute__(self, name)

    def fit(self, X: Table, y: PerRow, **params: Any) -> Self:
        labels, device = read_labels(y), place_of(X)
        self.classes_: Array = labels.classes
        if name := next((name for name in params if name.endswith("eval_set")), None):
            params[name] = [(rows, self._codes(own, device)) for rows, own in params[name]]
        for name in (name for name in params if name.endswith("eval_y")):
            params[name] = on_rows(params[name], lambda own: self._codes(own, device), "eval_y")
        learner = in_codes(self.estimator, self.classes_)
        learner.fit(X, move(to_host(labels.codes).astype(np.int32), device), **params)
        self.estimator_ = learner
        return self

    def _codes(self, y: PerRow, device: int | None) -> Array:
        if not np.isin(y := host_array(y).ravel(), self.classes_).all():
            raise ValueError("eval_set has a class that y lacks. Leave those rows out of it.")
        return move(np.asarray(np.searchsorted(self.classes_, y), np.int32), device)

    def predict(self, X: Table) -> Array:
        codes = as_array(self.estimator_.predict(X)).ravel().astype(np.int64)
        return labels_at(self.classes_, codes, device_of(codes))

    @_offered("predict_proba")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Table) -> Any:
        return self.estimator_.predict_proba(X)

    @_offered("decision_function")  # type: ignore[untyped-decorator]
    def decision_function(self, X: Table) -> Any:
        return self.estimator_.decision_function(X)


def able_to_learn(estimator: Estimator, y: PerRow, params: Iterable[str] = ()) -> Any:
    """The classifier itself, or else one around it that can be fitted on these labels."""
    library = library_of(last_step(estimator))
    # LightGBM 4.7 turns y into codes, but takes eval_y as it is.
    is_choosy = library in ("cuml", "xgboost") or "eval_y" in map(own_name, params)
    if not is_choosy or (labels := read_labels(y)).is_one_hot:
        return estimator
    is_numeric = labels.classes.dtype.kind in "biuf" and labels.container.kinds() != ["categorical"]
    are_codes = is_numeric and np.array_equal(labels.classes, np.arange(len(labels.classes)))
    is_taken = is_numeric if library == "cuml" else are_codes
    return estimator if is_taken else CodedClassifier(estimator)
