"""A fitted model without gpuimb in it."""

import io
import pickle
from collections.abc import Callable
from copy import copy, deepcopy
from functools import partial
from numbers import Real
from types import FunctionType
from typing import Any

import numpy as np
from sklearn import pipeline as plain
from sklearn.base import BaseEstimator, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    RandomizedSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from gpuimb._core.accel import is_accelerated, real_estimator
from gpuimb._core.types import Estimator
from gpuimb._interop.estimators import is_passthrough, library_of, parts_of
from gpuimb._learning.coded import CodedClassifier
from gpuimb.base import is_sampler
from gpuimb.compose._chain import ChainClassifier, ChainRegressor
from gpuimb.compose._decision_classifier import CalibratedClassifier, DecisionClassifier
from gpuimb.compose._decisions import (
    LabelThresholdClassifier,
    MinimumCostClassifier,
    PriorAdjustedClassifier,
)
from gpuimb.compose._plain_decisions import (
    after_selecting,
    at_last_step,
    at_threshold,
    calibrated,
    for_each_label,
    shifted,
)
from gpuimb.compose._plain_ensembles import ENSEMBLES, decoding, refuse
from gpuimb.compose._regressors import ResampledRegressor, WeightedRegressor
from gpuimb.compose._resampled_classifier import ResampledClassifier
from gpuimb.compose._weighted_classifier import WeightedClassifier
from gpuimb.pipeline import Pipeline


def to_sklearn(model: Estimator) -> Any:
    """A fitted model as plain scikit-learn objects, for ONNX, MLflow or a server without gpuimb.

    The result gives the same labels and probabilities for host data. It is for predicting: the
    samplers are gone, so fitting it again would not resample. Another library's estimator, such as
    LightGBM's, stays as it is. What has no such form raises a ValueError that says why.

    Parameters
    ----------
    model : fitted estimator
        One of gpuimb's pipelines, wrappers or ensembles. It may be inside any of scikit-learn's
        own meta-estimators.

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
    result = _converted(_without_proxies(model))
    _Inspector(model).dump(result)
    return deepcopy(result)


def _without_proxies(model: Estimator) -> Any:
    """A copy, with scikit-learn's own estimator wherever cuml.accel has put a proxy."""
    copies: dict[int, Any] = {}

    class Finder(pickle.Pickler):
        def persistent_id(self, value: Any) -> str | None:
            if isinstance(value, type | FunctionType):
                return ""
            if is_accelerated(value):
                copies[id(value)] = deepcopy(real_estimator(value))
            return "" if id(value) in copies else None

    Finder(io.BytesIO()).dump(model)
    return deepcopy(model, copies) if copies else model


class _Inspector(pickle.Pickler):
    """Visits all that a pickle would hold, and refuses anything of gpuimb's."""

    def __init__(self, model: Estimator) -> None:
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


def _converted(model: Estimator) -> Any:
    if type(model) in ENSEMBLES:
        return ENSEMBLES[type(model)](model, _converted)
    if type(model) in _WRAPPERS:
        return _WRAPPERS[type(model)](model)
    if library_of(model) != "sklearn":
        return model
    if hasattr(model, "best_params_"):
        return _best_of_search(model)
    return _meta_estimator(model) if _holds_ours(model) else model


def _holds_ours(model: Estimator) -> bool:
    return isinstance(model, BaseEstimator) and "gpuimb" in map(library_of, parts_of(model))


def _meta_estimator(model: Estimator) -> Any:
    """Convert a meta-estimator's fitted parts, and make its parameters clones of those."""
    result, patterns = copy(model), {}

    def fitted(part: Any) -> Any:
        reads_scores = isinstance(model, _READING_SCORES)
        patterns[type(part)] = _scoring_alike(model, part) if reads_scores else _converted(part)
        return patterns[type(part)]

    def unfitted(part: Any) -> Any:
        return clone(patterns[type(part)]) if type(part) in patterns else part

    def changed(value: Any, change: Callable[[Any], Any]) -> Any:
        if type(value) in (list, tuple):
            return type(value)(changed(item, change) for item in value)
        if isinstance(value, Bunch):
            return Bunch(**{name: changed(item, change) for name, item in value.items()})
        return change(value) if _holds_ours(value) else value

    parameters = model.get_params(deep=False)
    for name in sorted(vars(model), key=parameters.__contains__):
        vars(result)[name] = changed(vars(model)[name], unfitted if name in parameters else fitted)
    return result


def _pipeline(model: Estimator) -> Any:
    steps = [(name, _converted(step)) for name, step in model.steps if not is_sampler(step)]
    steps = [(name, step) for name, step in steps if not _does_nothing(step)]
    return plain.Pipeline(steps or [("samplers", "passthrough")])


def _does_nothing(step: Any) -> bool:
    if type(step) is plain.Pipeline:
        return all(_does_nothing(inner) for _, inner in step.steps)
    return is_passthrough(step)


def _unwrapped(model: Estimator) -> Any:
    inner = _converted(model.estimator_)
    if (factors := getattr(model, "_factors", lambda: None)()) is None:
        return inner
    if not factors.all():
        refuse(model, "it has a class of no weight to correct. Drop that class.")
    return at_last_step(inner, lambda last: shifted(model, last, np.log(factors)))


def _minimum_cost(model: Estimator) -> Any:
    miss, alarm = model.false_negative, model.false_positive
    if not isinstance(miss, Real) or not isinstance(alarm, Real):
        refuse(
            model,
            "scikit-learn has no threshold that differs by row. Use DecisionClassifier, whose "
            "probabilities ship with a rule of one line."
            if model._shift is not None
            else "scikit-learn has no threshold that differs by row. Ship "
            "to_sklearn(model.estimator_), "
            "and call a row positive where p * false_negative > (1 - p) * false_positive.",
        )
    threshold = np.nextafter(float(alarm) / (float(miss) + float(alarm)) if miss else 1.0, np.inf)
    return at_threshold(_unwrapped(model), float(threshold), model.pos_label_, "predict_proba")


def _chain(model: Estimator) -> Any:
    inner = _converted(model.estimator_)
    library, names = model._frame
    return after_selecting(library, names, inner) if model._apart else inner


def _with_calibration(model: Estimator) -> Any:
    """Add a calibration to a plain model. Preprocessing stays outside it, for skl2onnx's sake."""
    return at_last_step(
        _converted(model.estimator_), partial(calibrated, calibration=model.calibration)
    )


def _decision(model: Estimator) -> Any:
    if model.threshold_ is None:
        refuse(
            model,
            "scikit-learn has no threshold that differs by row. Ship to_sklearn(model.estimator_), "
            f"and flag a row where {model.rule_}.",
        )
    inner = _converted(model.estimator_)
    return at_threshold(inner, model.threshold_, model.pos_label_, "predict_proba")


def _label_thresholds(model: Estimator) -> Any:
    def decided(member: Any, label: int) -> Any:
        return at_threshold(member, float(model.thresholds[label]), 1)

    inner = _converted(model.estimator_)
    return at_last_step(inner, lambda last: for_each_label(model, last, decided))


def _scoring_alike(model: Estimator, inner: Any) -> Any:
    """Convert the model inside a wrapper that reads `decision_function`, keeping those scores."""
    result = _converted(inner)
    scores, is_rescaled = hasattr(inner, "decision_function"), False
    if scores and len(getattr(inner, "classes_", ())) > 2:
        is_rescaled = any(
            getattr(part, "correct_prior", False)
            or isinstance(part, PriorAdjustedClassifier)
            or getattr(part, "aggregation", "") == "pooled"
            for part in parts_of(inner)
        )
    if is_rescaled or scores != hasattr(result, "decision_function"):
        refuse(
            model,
            f"it reads decision_function, which the plain form of its {type(inner).__name__} does "
            "not reproduce. Convert that first, and wrap the result in FrozenEstimator.",
        )
    return result


def _calibrated(model: Estimator) -> Any:
    result = copy(model)
    result.calibrated_classifiers_ = list(map(copy, model.calibrated_classifiers_))
    for fold in result.calibrated_classifiers_:
        fold.estimator = _scoring_alike(model, fold.estimator)
    result.estimator = clone(result.calibrated_classifiers_[0].estimator)
    return result


def _thresholded(model: Estimator) -> Any:
    if type(model) is FixedThresholdClassifier:
        threshold, positive = model.threshold, model.pos_label
    else:  # scikit-learn has no public record of the class that it tuned for
        threshold, positive = float(model.best_threshold_), model._curve_scorer._get_pos_label()
    inner, method = getattr(model, "estimator_", model.estimator), model.response_method
    inner = _scoring_alike(model, inner) if method == "decision_function" else _converted(inner)
    result = at_threshold(inner, threshold, positive, method)
    for name in {"n_features_in_", "feature_names_in_"} & set(vars(model)):
        setattr(result, name, getattr(model, name))
    return result


def _best_of_search(model: Estimator) -> Any:
    if not model.refit:
        refuse(model, "it kept no fitted model. Set refit=True.")
    return _converted(model.best_estimator_)


_READING_SCORES = OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier
_WRAPPERS: dict[type, Callable[[Any], Any]] = {
    CalibratedClassifier: _with_calibration,
    CalibratedClassifierCV: _calibrated,
    ChainClassifier: _chain,
    ChainRegressor: _chain,
    DecisionClassifier: _decision,
    CodedClassifier: lambda model: decoding(model, [model.estimator_]),
    FixedThresholdClassifier: _thresholded,
    FrozenEstimator: lambda model: _converted(model.estimator),
    GridSearchCV: _best_of_search,
    LabelThresholdClassifier: _label_thresholds,
    MinimumCostClassifier: _minimum_cost,
    Pipeline: _pipeline,
    RandomizedSearchCV: _best_of_search,
    PriorAdjustedClassifier: _unwrapped,
    ResampledClassifier: _unwrapped,
    ResampledRegressor: _unwrapped,
    TunedThresholdClassifierCV: _thresholded,
    WeightedClassifier: _unwrapped,
    WeightedRegressor: _unwrapped,
    plain.Pipeline: _pipeline,
}
