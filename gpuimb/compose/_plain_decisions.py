"""Thresholds and corrected probabilities, made of scikit-learn's own parts."""

from collections.abc import Callable
from copy import copy
from functools import partial
from importlib import import_module
from operator import itemgetter, methodcaller
from typing import Any

import numpy as np
from scipy.special import logit, xlogy
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import StackingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    LabelEncoder,
    PowerTransformer,
    StandardScaler,
)
from sklearn.utils import Bunch

from gpuimb._core.accel import real_class
from gpuimb._core.arrays import Array
from gpuimb._core.types import Estimator, Label
from gpuimb._interop.estimators import ranking_method
from gpuimb._learning.calibration import POWER, Calibration
from gpuimb.compose._plain_ensembles import has_softmax, refuse


def at_last_step(model: Estimator, change: Callable[[Any], Any]) -> Any:
    if type(model) is not Pipeline:
        return change(model)
    *before, (name, last) = model.steps
    return Pipeline([*before, (name, at_last_step(last, change))])


def at_threshold(inner: Any, threshold: float, positive: Label, method: str = "auto") -> Any:
    result = FixedThresholdClassifier(
        inner, threshold=threshold, pos_label=positive, response_method=method
    )
    result.estimator_ = inner
    return result


def for_each_label(model: Estimator, inner: Any, change: Callable[[Any, int], Any]) -> Any:
    """A copy of a model that has a classifier for each label, with each of those changed."""
    members = getattr(inner, "estimators_", [])
    is_apart = isinstance(inner, OneVsRestClassifier | MultiOutputClassifier)
    if not is_apart or any(len(getattr(member, "classes_", ())) != 2 for member in members):
        refuse(
            model,
            "scikit-learn can change a label's decision only in a classifier of that label alone, "
            "fitted on both outcomes. Ship to_sklearn(model.estimator_), and apply the thresholds "
            "or the priors to its predict_proba.",
        )
    members = [change(member, label) for label, member in enumerate(members)]
    result = MultiOutputClassifier(clone(members[0]))
    result.estimators_, result.classes_ = members, [np.arange(2)] * len(members)
    return result


def shifted(model: Estimator, inner: Any, shifts: Array) -> Any:
    """A plain model whose log-probability for each class is moved, and then normalised again."""
    if shifts.ndim == 2:
        members = for_each_label(model, inner, lambda part, j: shifted(model, part, shifts[j]))
        inner = copy(inner)
        inner.estimators_ = members.estimators_
        return inner
    intercept = np.diff(shifts) if len(shifts) == 2 else shifts
    if has_softmax(inner):
        inner = copy(inner)
        inner.intercept_ = inner.intercept_ + intercept
        return inner
    # A stack whose second stage is a logistic model, of the first's log-odds.
    logs = FunctionTransformer(logit if len(shifts) == 2 else partial(xlogy, 1.0))
    finite = FunctionTransformer(np.nan_to_num, kw_args={"posinf": 700, "neginf": -700})
    return _stacked(
        inner, make_pipeline(logs, finite, _logistic(np.eye(len(intercept)), intercept))
    )


def _logistic(slopes: Array, intercept: Array) -> Any:
    model = real_class(LogisticRegression)()
    model.classes_, model.n_features_in_ = np.arange(max(len(intercept), 2)), slopes.shape[1]
    model.coef_, model.intercept_ = slopes, intercept
    return model


def _stacked(inner: Any, second: Any) -> Any:
    method = str(ranking_method(inner))
    stack = StackingClassifier([("model", clone(inner))], second, stack_method=method)
    stack.estimators_, stack.named_estimators_ = [inner], Bunch(model=inner)
    stack.final_estimator_, stack.stack_method_ = second, [method]
    stack.classes_ = inner.classes_
    stack._label_encoder = real_class(LabelEncoder)().fit(inner.classes_)
    return stack


def _with_sigmoid(inner: Any, slope: float, intercept: float) -> Any:
    """scikit-learn's own calibrator, since skl2onnx cannot stack a `decision_function`."""
    stand_in = _logistic(np.ones((1, 1)), np.zeros(1))
    stand_in.classes_, rows = inner.classes_, np.arange(10) % 2
    result = CalibratedClassifierCV(FrozenEstimator(stand_in))
    (fold,) = result.fit(rows[:, None] * 1.0, inner.classes_[rows]).calibrated_classifiers_
    result.estimator, fold.estimator = clone(inner), inner
    fold.calibrators[0].a_, fold.calibrators[0].b_ = -slope, -intercept
    del result.n_features_in_
    return result


def calibrated(inner: Any, calibration: Calibration) -> Any:
    """The model followed by its calibration, in parts that skl2onnx can convert."""
    if calibration.floors is None:
        return _with_sigmoid(inner, calibration.slopes[0], calibration.intercept)
    slopes, intercept = np.array([calibration.slopes]), np.array([calibration.intercept])
    both = real_class(TruncatedSVD)(2)  # from p to p and -p
    both.components_, both.n_features_in_ = np.array([[1.0], [-1.0]]), 1
    logs = PowerTransformer("box-cox", standardize=False)
    logs.lambdas_, logs.n_features_in_ = np.full(2, POWER), 2
    # The floors are added apart from the 1, beside which they would vanish.
    steps = both, _adding((0.0, 1.0)), _adding(calibration.floors), logs
    return _stacked(inner, make_pipeline(*steps, _logistic(slopes * [1, -1], intercept)))


def _adding(amounts: tuple[float, float]) -> Any:
    step = real_class(StandardScaler)(with_std=False)
    step.mean_, step.scale_, step.var_, step.n_features_in_ = -np.array(amounts), None, None, 2
    return step


def _selecting(library: str, names: list[Any]) -> Any:
    # A ColumnTransformer, which alone skl2onnx converts, takes a number for a position.
    if library == "pyarrow":
        return FunctionTransformer(methodcaller("select", names))
    if not all(isinstance(name, str) for name in names):
        return FunctionTransformer(itemgetter(names))
    step = ColumnTransformer([("features", "passthrough", names)], verbose_feature_names_out=False)
    return step.set_output(transform=library).fit(
        import_module(library).DataFrame({name: [0.0] for name in names})
    )


def after_selecting(library: str, names: list[Any], model: Estimator) -> Any:
    """The model, behind a step that takes only these columns from one of that library's frames."""
    steps = getattr(model, "steps", [("model", model)])
    return Pipeline([("features", _selecting(library, names)), *steps])
