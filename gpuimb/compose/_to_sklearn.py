"""A fitted model without gpuimb in it."""

import io
import pickle
from copy import copy, deepcopy
from types import FunctionType
from typing import Any

import numpy as np
from sklearn import pipeline as plain
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    RandomizedSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.utils.validation import check_is_fitted

from gpuimb._core.arrays import Array
from gpuimb._interop.estimators import is_passthrough, parts_of
from gpuimb.base import is_sampler
from gpuimb.compose._plain_ensembles import ENSEMBLES, has_softmax, refuse
from gpuimb.compose._resampled_classifier import ResampledClassifier
from gpuimb.compose._weighted_classifier import WeightedClassifier
from gpuimb.pipeline import Pipeline


def to_sklearn(model: Any) -> Any:
    """A fitted model as plain scikit-learn objects, for ONNX, MLflow or a server without gpuimb.

    The result gives the same labels and probabilities for host data. It is for predicting: the
    samplers are gone, so fitting it again would not resample. Another library's estimator, such as
    LightGBM's, stays as it is. What has no such form raises a ValueError that says why.

    Parameters
    ----------
    model : fitted estimator
        One of gpuimb's pipelines, classifiers or ensembles. It may be inside scikit-learn's
        Pipeline, GridSearchCV, RandomizedSearchCV, CalibratedClassifierCV, OneVsRestClassifier,
        FixedThresholdClassifier or TunedThresholdClassifierCV.

    Returns
    -------
    estimator
        A copy, which shares nothing with `model` and whose pickle does not mention gpuimb.

    >>> from gpuimb.ensemble import BalancedRandomForestClassifier
    >>> X, y = [[0], [1], [2], [3], [8], [9]], [0, 0, 0, 0, 1, 1]
    >>> forest = to_sklearn(BalancedRandomForestClassifier(10, random_state=0).fit(X, y))
    >>> type(forest).__name__, forest.predict([[1], [8]])
    ('RandomForestClassifier', array([0, 1]))
    """
    if is_sampler(model):
        refuse(model, "a sampler acts only on training rows. Pass the model that was fitted.")
    check_is_fitted(model)
    result = _converted(model)
    _Search(model).dump(result)
    return deepcopy(result)


class _Search(pickle.Pickler):
    """Visits all that a pickle would hold, and refuses anything of gpuimb's."""

    def __init__(self, model: Any) -> None:
        super().__init__(io.BytesIO())
        self.model = model

    def persistent_id(self, value: Any) -> str | None:
        is_named = isinstance(value, type | FunctionType)
        named = value if is_named else type(value)
        for origin in getattr(named, "__mro__", [named]):
            if str(origin.__module__).partition(".")[0] == "gpuimb":
                refuse(
                    self.model,
                    f"{named.__name__} is gpuimb's or derives from it, and cannot be taken out "
                    "from where it stands. Convert the parts one at a time.",
                )
        return "" if is_named else None  # so that a lambda is no obstacle


def _converted(model: Any) -> Any:
    if type(model) in ENSEMBLES:
        return ENSEMBLES[type(model)](model, _converted)
    return _WRAPPERS[type(model)](model) if type(model) in _WRAPPERS else model


def _pipeline(model: Any) -> Any:
    steps = [(name, _converted(step)) for name, step in model.steps if not is_sampler(step)]
    steps = [(name, step) for name, step in steps if not _does_nothing(step)]
    return plain.Pipeline(steps or [("samplers", "passthrough")])


def _does_nothing(step: Any) -> bool:
    if type(step) is plain.Pipeline:
        return all(_does_nothing(inner) for _, inner in step.steps)
    return is_passthrough(step)


def _resampled(model: Any) -> Any:
    inner = _converted(model.estimator_)
    if not model.correct_prior:
        return inner
    if not model.resampled_prior_.all() or not model.class_prior_.all():
        refuse(model, "correct_prior has a class of no weight to correct. Drop that class.")
    return _shifted(model, inner, np.log(model.class_prior_ / model.resampled_prior_))


def _shifted(model: Any, inner: Any, shifts: Array) -> Any:
    """With each class's log-probability moved, before they are normalised again."""
    inner = copy(inner)
    if type(inner) is plain.Pipeline:
        *before, (name, last) = inner.steps
        inner.steps = [*before, (name, _shifted(model, last, shifts))]
    elif has_softmax(inner):
        inner.intercept_ = inner.intercept_ + (np.diff(shifts) if len(shifts) == 2 else shifts)
    else:
        refuse(
            model,
            f"correct_prior can be folded into a LogisticRegression, but not {type(inner).__name__}"
            ". Set correct_prior=False, and wrap the classifier in CalibratedClassifierCV.",
        )
    return inner


def _scoring_alike(model: Any, inner: Any) -> Any:
    """For a wrapper that reads `decision_function` where there is one."""
    result = _converted(inner)
    scores, is_rescaled = hasattr(inner, "decision_function"), False
    if scores and len(inner.classes_) > 2:
        is_rescaled = any(
            getattr(part, "correct_prior", False) or getattr(part, "aggregation", "") == "pooled"
            for part in parts_of(inner)
        )
    if is_rescaled or scores != hasattr(result, "decision_function"):
        refuse(
            model,
            f"it reads decision_function, which the plain form of its {type(inner).__name__} does "
            "not reproduce. Convert that first, and wrap the result in FrozenEstimator.",
        )
    return result


def _calibrated(model: Any) -> Any:
    result = copy(model)
    result.calibrated_classifiers_ = list(map(copy, model.calibrated_classifiers_))
    for fold in result.calibrated_classifiers_:
        fold.estimator = _scoring_alike(model, fold.estimator)
    result.estimator = clone(result.calibrated_classifiers_[0].estimator)
    return result


def _one_vs_rest(model: Any) -> Any:
    result = copy(model)
    result.estimators_ = [_scoring_alike(model, member) for member in model.estimators_]
    result.estimator = clone(result.estimators_[0])
    return result


def _thresholded(model: Any) -> Any:
    if type(model) is FixedThresholdClassifier:
        threshold, positive = model.threshold, model.pos_label
    else:  # scikit-learn has no public record of the class that it tuned for
        threshold, positive = float(model.best_threshold_), model._curve_scorer._get_pos_label()
    inner, method = getattr(model, "estimator_", model.estimator), model.response_method
    inner = _scoring_alike(model, inner) if method == "decision_function" else _converted(inner)
    result = FixedThresholdClassifier(
        inner, threshold=threshold, pos_label=positive, response_method=method
    )
    result.estimator_ = inner
    for name in {"n_features_in_", "feature_names_in_"} & set(vars(model)):
        setattr(result, name, getattr(model, name))
    return result


def _best_of_search(model: Any) -> Any:
    if not model.refit:
        refuse(model, "it kept no fitted model. Set refit=True.")
    return _converted(model.best_estimator_)


_WRAPPERS = {
    CalibratedClassifierCV: _calibrated,
    FixedThresholdClassifier: _thresholded,
    FrozenEstimator: lambda model: _converted(model.estimator),
    GridSearchCV: _best_of_search,
    OneVsRestClassifier: _one_vs_rest,
    Pipeline: _pipeline,
    RandomizedSearchCV: _best_of_search,
    ResampledClassifier: _resampled,
    TunedThresholdClassifierCV: _thresholded,
    WeightedClassifier: lambda model: _converted(model.estimator_),
    plain.Pipeline: _pipeline,
}
