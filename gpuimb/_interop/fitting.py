"""Fit and query any library's classifier, with the data in the place where it can read it."""

from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import has_fit_parameter

from gpuimb._core.arrays import Array, move, on_device, wait_for
from gpuimb._core.types import Estimator, PerRow, Table
from gpuimb._inputs.pairing import paired
from gpuimb._interop.placement import device_for, host_array, place_of, placed_for


def weight_keyword(learner: Estimator) -> str:
    """The keyword by which `learner.fit` takes row weights."""
    if getattr(learner, "_hands_on_fit_parameters", False):
        return weight_keyword(learner.estimator)
    if hasattr(learner, "steps"):
        name, last = learner.steps[-1]
        inner = weight_keyword(last)
        return inner if get_config()["enable_metadata_routing"] else f"{name}__{inner}"
    if has_fit_parameter(learner, "sample_weight") or hasattr(learner, "param_grid"):
        return "sample_weight"
    raise ValueError(
        f"{type(learner).__name__}.fit takes no sample_weight, and weights are needed here. "
        "Choose an estimator that takes them."
    )


def fit_learner(
    learner: Estimator, X: Table, y: Array, weights: Array | None, /, **params: Any
) -> Any:
    """Fit a learner, with y and the weights put where X is.

    X moves only if the learner needs it.
    """
    X = placed_for(learner, X)
    device = device_for(learner, X)
    weighted = {} if weights is None else {weight_keyword(learner): move(weights, device)}
    y = move(y, device) if y.dtype.kind in "biuf" else y
    wait_for(device)
    with on_device(device):
        learner.fit(X, y, **weighted, **params)
    return learner


def checked_weights(sample_weight: PerRow, n_rows: int) -> Array | None:
    """Row weights, checked, as float64 on the host. None stays None."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = host_array(sample_weight).astype(np.float64)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but X has {n_rows:,} rows. Give one weight "
            "for each row."
        )
    if not (np.isfinite(weights).all() and weights.min() >= 0):
        raise ValueError("sample_weight has negative, missing or infinite values. Fix those rows.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero. Give some row a weight above zero.")
    return weights


def accuracy_of(
    model: Estimator, X: Table, y: PerRow, sample_weight: PerRow, score: Any = accuracy_score
) -> float:
    pair = paired(X, y)
    weights = pair.in_step(sample_weight, "sample_weight")
    weights = None if weights is None else host_array(weights)
    predicted = host_array(model.predict(pair.X))
    return float(score(host_array(pair.y), predicted, sample_weight=weights))


def _offered(name: str) -> Any:
    return available_if(lambda self: hasattr(self.model, name))


class HostAnswers(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A fitted classifier whose answers come to the host, where scikit-learn's scorers work."""

    def __init__(self, model: Estimator) -> None:
        self.model = model

    def fit(self, X: Table, y: PerRow) -> "HostAnswers":
        """Do nothing. scikit-learn takes an object for an estimator only if it has this method."""
        self.model.fit(X, y)
        return self

    @property
    def classes_(self) -> Array:
        return host_array(self.model.classes_)

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def predict(self, X: Table) -> Array:
        return host_array(self.model.predict(X))

    @_offered("predict_proba")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Table) -> Any:
        answer = self.model.predict_proba(X)
        return answer if isinstance(answer, list) else host_array(answer)

    @_offered("decision_function")  # type: ignore[untyped-decorator]
    def decision_function(self, X: Table) -> Array:
        return host_array(self.model.decision_function(X))


def for_scorers(model: Estimator, X: Table) -> Any:
    return model if place_of(X) is None else HostAnswers(model)
