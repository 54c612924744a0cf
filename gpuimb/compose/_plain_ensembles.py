"""gpuimb's fitted ensembles as the scikit-learn models that combine members in the same way."""

from collections.abc import Callable
from copy import copy
from typing import Any, NoReturn

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import LabelEncoder
from sklearn.utils import Bunch

from gpuimb import ensemble
from gpuimb._core.accel import real_class
from gpuimb._core.arrays import Array
from gpuimb._core.types import Estimator
from gpuimb._core.warn import warn
from gpuimb._interop.answers import is_boosted_trees
from gpuimb._interop.estimators import needs_codes, reads_device

Convert = Callable[[Any], Any]


def refuse(model: Estimator, reason: str) -> NoReturn:
    raise ValueError(f"This {type(model).__name__} has no plain scikit-learn form: {reason}")


def _fitted_like(model: Estimator, plain: Any, **attributes: Any) -> Any:
    shared = "classes_", "n_classes_", "n_features_in_", "feature_names_in_"
    vars(plain).update({name: vars(model)[name] for name in shared if name in vars(model)})
    vars(plain).update(attributes)
    return plain


def _check_complete(model: Estimator, members: list[Any]) -> None:
    if any(len(member.classes_) < model.n_classes_ for member in members):
        refuse(model, "some of its members saw only some of the classes. Draw rows of each.")


def _relabelled(learner: Estimator, classes: Array) -> Any:
    """A copy of a learner that was fitted on codes, set to answer with the labels in `classes_`."""
    learner = copy(learner)
    learner.classes_ = classes[learner.classes_]
    return learner


def decoding(model: Estimator, members: list[Any]) -> Any:
    """The mean of members that were fitted on codes, which answers with the model's labels."""
    if reads_device(members[0]):
        refuse(model, "it learnt on a GPU, from codes for its labels. Fit it on numbered classes.")
    named = {f"member_{position}": member for position, member in enumerate(members)}
    voting = VotingClassifier([(n, clone(m)) for n, m in named.items()], voting="soft")
    voting.estimators_, voting.named_estimators_ = members, Bunch(**named)
    voting.classes_, voting.le_ = model.classes_, real_class(LabelEncoder)().fit(model.classes_)
    return voting


def _averaged(model: Estimator, members: list[Any], features: list[Array] | None = None) -> Any:
    """scikit-learn's bagging or voting ensemble of these members, which were fitted on codes."""
    if reads_device(members[0]):
        refuse(model, "its members run on a GPU. Refit it with a learner that runs on the host.")
    columns = np.arange(model.n_features_in_)
    features = features or [columns] * len(members)
    if model._keeps_frames:
        if not all(np.array_equal(own, columns) for own in features):
            refuse(model, "each member reads its own columns of a frame. Set max_features=1.0.")
        if not hasattr(members[0], "predict_proba"):
            refuse(model, "its members read a frame and have no predict_proba. Choose others.")
        _check_complete(model, members)
        return decoding(model, members)
    pattern, width = clone(members[0]), len(features[0])
    bagging = BaggingClassifier(pattern, len(members))
    if width != len(columns):
        bagging.max_features = width
    bagging.bootstrap_features = getattr(model, "bootstrap_features", False)
    return _fitted_like(
        model, bagging, estimator_=pattern, estimators_=members, estimators_features_=features
    )


def _boosted(model: Estimator, weak: list[Any], weights: Array, errors: Array) -> Any:
    pattern = clone(weak[0])
    return _fitted_like(
        model,
        AdaBoostClassifier(pattern, n_estimators=len(weak)),
        estimator_=pattern,
        estimators_=weak,
        estimator_weights_=weights,
        estimator_errors_=errors,
    )


def _pooled(model: Estimator, members: list[Any]) -> Any:
    """One booster of all the weak learners, or one logistic model of the mean coefficients."""
    _check_complete(model, members)
    if is_boosted_trees(members[0]):
        weak = [_relabelled(tree, model.classes_) for member in members for tree in member]
        weights = np.concatenate([m.estimator_weights_[: len(m)] for m in members])
        errors = np.concatenate([m.estimator_errors_[: len(m)] for m in members])
        return _boosted(model, weak, weights, errors)
    if not has_softmax(members[0]):
        refuse(
            model,
            "nothing in scikit-learn pools the log-odds of such members. Use AdaBoost of trees or "
            "LogisticRegression, or EasyEnsembleClassifier with aggregation='average'.",
        )
    means = {
        name: np.mean([getattr(member, name) for member in members], axis=0)
        for name in ("coef_", "intercept_")
    }
    return _fitted_like(model, copy(members[0]), **means)


def has_softmax(model: Estimator) -> bool:
    """Whether it is a logistic model whose probabilities are the softmax of its linear scores."""
    if not isinstance(model, LogisticRegression):
        return False
    scheme = getattr(model, "multi_class", None)  # which older versions of scikit-learn have
    if len(model.classes_) == 2:
        return scheme != "multinomial"
    return scheme != "ovr" and model.solver != "liblinear"


def _easy(model: Estimator, convert: Convert) -> Any:
    members = [convert(member[-1]) for member in model]
    return (_pooled if model.aggregation == "pooled" else _averaged)(model, members)


def _cascade(model: Estimator, convert: Convert) -> Any:
    if model.aggregation == "cascade":
        refuse(model, "scikit-learn has no chain of thresholds. Set aggregation='pooled'.")
    return _pooled(model, list(map(convert, model)))


def _bagging(model: Estimator, convert: Convert) -> Any:
    members = [convert(member[-1]) for member in model]
    return _averaged(model, members, model.estimators_features_)


def _self_paced(model: Estimator, convert: Convert) -> Any:
    return _averaged(model, list(map(convert, model)))


def _forest(model: Estimator, convert: Convert) -> Any:
    trees = model.estimators_
    if any(len(tree.classes_) < model.n_classes_ for tree in trees):
        return _averaged(model, trees)
    forest = real_class(RandomForestClassifier)()
    forest.set_params(**{name: getattr(model, name) for name in forest.get_params()})
    forest.set_params(n_estimators=len(trees), oob_score=False)
    return _fitted_like(model, forest, estimator_=model.estimator_, estimators_=trees, n_outputs_=1)


def _rusboost(model: Estimator, convert: Convert) -> Any:
    if model._keeps_frames:
        refuse(model, "AdaBoostClassifier gives its members no frame. Encode the columns first.")
    weak = list(map(convert, model))
    if reads_device(weak[0]):
        refuse(model, "its members run on a GPU. Refit it with a learner that runs on the host.")
    if needs_codes(model.estimator_) and model.classes_.tolist() != list(range(model.n_classes_)):
        refuse(model, "its members predict class codes. Refit it on labels 0, 1, 2 and so on.")
    if model._met_missing:
        warn(
            "This RUSBoostClassifier was fitted on rows with missing values, and its plain form, "
            "AdaBoostClassifier, refuses those. Impute them in a pipeline, and fit that."
        )
    weights, errors = model.estimator_weights_[: len(model)], model.estimator_errors_[: len(model)]
    return _boosted(model, weak, weights, errors)


def _wksmote_forest(model: Estimator, convert: Convert) -> Any:
    return _fitted_like(model, copy(model._portable_forest()))


ENSEMBLES = {
    ensemble.BalanceCascadeClassifier: _cascade,
    ensemble.BalancedBaggingClassifier: _bagging,
    ensemble.BalancedRandomForestClassifier: _forest,
    ensemble.EasyEnsembleClassifier: _easy,
    ensemble.RUSBoostClassifier: _rusboost,
    ensemble.SelfPacedEnsembleClassifier: _self_paced,
    ensemble.WKSMOTEForestClassifier: _wksmote_forest,
}
