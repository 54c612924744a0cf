"""What the classifiers that prepare another classifier's training rows share."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gpuimb._core.arrays import Array, device_of, move, namespace, on_device
from gpuimb._inputs.pairing import paired, without_label
from gpuimb._interop.estimators import as_array, reads_device
from gpuimb._interop.fitting import accuracy_of
from gpuimb._interop.placement import host_array, place_of, placed_for
from gpuimb.containers import answer_for, is_proxy


def estimator_has(name: str) -> Any:
    return available_if(lambda self: hasattr(getattr(self, "estimator_", self.estimator), name))


class Wrapper(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Passes on the answers of `estimator_`, in X's place."""

    estimator_: Any
    _label_name: str | None = None

    @property
    def n_features_in_(self) -> int:
        """The number of columns that the estimator was fitted on."""
        return int(self.estimator_.n_features_in_)

    @property
    def feature_names_in_(self) -> Array:
        """The names of those columns, if X was a frame whose column names are all text."""
        return self.estimator_.feature_names_in_

    @property
    def feature_importances_(self) -> Array:
        """The fitted estimator's importances, if it has them: one value for each column."""
        check_is_fitted(self, "estimator_")
        return host_array(self.estimator_.feature_importances_)

    def predict(self, X: Any) -> Any:
        """The estimator's label for each row of X."""
        return self._ask("predict", X)

    @estimator_has("predict_proba")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        """Each class's probability, in the order of `classes_`."""
        return self._ask("predict_proba", X)

    @estimator_has("predict_proba")  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        table = as_array(self.predict_proba(X))
        with np.errstate(divide="ignore"), on_device(device_of(table)):
            return answer_for(X, namespace(table).log(table))

    @estimator_has("decision_function")  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Any:
        """The estimator's score for each row. With two classes, above 0 means `classes_[1]`."""
        return self._ask("decision_function", X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Plain accuracy. On imbalanced data, prefer the scores in `gpuimb.metrics`."""
        return accuracy_of(self, X, y, sample_weight)

    def _paired(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
        X, y, self._label_name, _ = pair = paired(X, y)
        return X, y, pair.in_step(sample_weight, "sample_weight")

    def _ask(self, method: str, X: Any) -> Any:
        check_is_fitted(self, "estimator_")
        X = without_label(X, self._label_name)
        answer = getattr(self.estimator_, method)(placed_for(self.estimator_, X))
        if reads_device(self.estimator_) or is_proxy(X) or (device := place_of(X)) is None:
            return answer_for(X, answer)
        answer = np.asarray(answer)
        return move(answer, device) if answer.dtype.kind in "biuf" else answer
