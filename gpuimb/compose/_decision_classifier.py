"""A classifier with true probabilities, and a rule that serves a goal."""

from collections.abc import Callable, Mapping
from functools import partial
from keyword import iskeyword
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from gpuimb._core import rules
from gpuimb._core.arrays import Array, move
from gpuimb._core.types import Estimator, Label, PerRow, Table
from gpuimb._inputs.pairing import without_label
from gpuimb._interop.costs import COSTS, read_costs
from gpuimb._interop.estimators import ranking_method
from gpuimb._interop.placement import host_array, labels_at, place_of
from gpuimb._interop.scorers import takes
from gpuimb._learning import folds, goals, parts
from gpuimb._learning.calibration import Calibration
from gpuimb._learning.dataset import Dataset, in_memory
from gpuimb._learning.decisions import (
    N_FOLDS,
    N_PROBES,
    Decision,
    FoldScores,
    learn_decision,
    on_one_scale,
    raw_scores,
    scored_out_of_fold,
    seen_scores,
    with_both_outcomes,
)
from gpuimb.compose._chain import Chain, ChainClassifier
from gpuimb.compose._wrapper import ClassifierWrapper
from gpuimb.containers import answer_for

_HELD_FOR_CONFIDENCE = 1 / 3


def _as_term(cost: Any) -> str:
    """A number or a column's name, as pandas' `eval` reads it."""
    is_plain = not isinstance(cost, str) or (cost.isidentifier() and not iskeyword(cost))
    return str(cost) if is_plain else f"`{cost.replace('`', '``')}`"


class CalibratedClassifier(ClassifierWrapper):
    """A fitted chain, with its scores turned into true probabilities of its two classes."""

    _fits_its_estimator_once = False

    def __init__(self, estimator: Estimator, calibration: Calibration) -> None:
        self.estimator = estimator
        self.calibration = calibration

    def fit(self, X: Table, y: PerRow, **params: Any) -> Self:
        raise TypeError("This calibration holds for one fit. Fit the DecisionClassifier again.")

    def _around(self, chain: Any, classes: Array) -> Self:
        self.estimator_, self.classes_ = chain, classes
        return self

    def _answer(self, X: Table, finish: Any) -> Any:
        check_is_fitted(self, "estimator_")
        X = in_memory(X)
        return answer_for(X, move(finish(raw_scores(self.estimator_, X)), place_of(X)))

    def predict_proba(self, X: Table) -> Any:
        return self._answer(X, self.calibration.table)

    def predict_log_proba(self, X: Table) -> Any:
        odds = self.calibration.log_odds
        return self._answer(X, lambda scores: -np.logaddexp(0, odds(scores)[:, None] * [1, -1]))

    def decision_function(self, X: Table) -> Any:
        return self._answer(X, self.calibration.log_odds)

    def predict(self, X: Table) -> Any:
        codes = self.predict_proba(X).argmax(axis=1)
        return labels_at(self.classes_, codes, place_of(codes))


class DecisionClassifier(Chain, ClassifierWrapper):
    """Learn true probabilities, and then the rule that best serves a goal. Two classes only.

    Both are learnt from real rows that the estimator did not see, so it may hold preprocessing, a
    sampler or class weights. Its ranking of the rows does not change. Every split keeps groups
    together and goes forward in time, and so does the one that a booster stops early on.

    Parameters
    ----------
    estimator : classifier
        What is cloned and fitted. It needs `predict_proba` or `decision_function`.
    goal : name, scorer or dict
        A score of predicted labels to maximise, such as "f_measure", "g_mean" or "mcc". Or one
        limit: at least `{"recall": 0.9}` or `{"precision": 0.5}`, or at most
        `{"false_positive_rate": 0.01}` or `{"alert_rate": 0.005}`, the share of all rows flagged.
    costs : dict or None
        What a "false_negative" and a "false_positive" cost: each a number, the name of one of X's
        columns, or a function of X. Savings then take the place of a score, and the rule is a
        threshold or each row's expected cost, whichever saves more. A limit still binds.
    confidence : float or None
        The probability with which a limit, other than on precision, holds on new rows that are
        like these. A third of the rows are then kept out of the fit. None meets it on average.
    cv : int, splitter, list of (train, test) rows, or None
        The folds that give the held-out rows. None is three. With `confidence`, only the last of a
        splitter's is used. Folds that mix groups or times are refused.
    groups : str or None
        The name of the column that says whose row it is. The estimator does not see that column.
    time : str or None
        The name of the column that says when each row arose. The estimator does not see it.
    pos_label : label or None
        The positive class. None is the rarer if that has under 40% of the rows, and else 1 or True.

    Attributes
    ----------
    estimator_ : classifier
        The fitted estimator, calibrated: its `predict_proba` gives true probabilities.
    threshold_ : float or None
        A row is flagged if its probability of `pos_label_` is at least this. None if rows are
        flagged by their expected cost.
    rule_ : str
        The rule in one line, in which `p` is that probability.
    classes_ : ndarray
        The labels, sorted.
    pos_label_ : label
        The positive class.

    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = make_classification(2000, weights=[0.9], random_state=0)
    >>> model = DecisionClassifier(LogisticRegression(), goal={"alert_rate": 0.05}).fit(X, y)
    >>> bool(0.04 < model.predict(X).mean() < 0.06)
    True
    """

    _rules: ClassVar = {
        "goal": goals.GOAL,
        "costs": COSTS,
        "confidence": goals.CONFIDENCE,
        "cv": folds.CV | rules.NONE,
    }
    _REMEMBERED = *Chain._REMEMBERED, "_compared"
    _compared: Decision | None = None  # what a comparison learnt, for a fit that cannot split
    _calibrates = True

    def __init__(
        self,
        estimator: Estimator,
        *,
        goal: Any = "f_measure",
        costs: Any = None,
        confidence: float | None = None,
        cv: Any = None,
        groups: str | None = None,
        time: str | None = None,
        pos_label: Label = None,
    ) -> None:
        super().__init__(estimator, groups=groups, time=time)
        self.goal = goal
        self.costs = costs
        self.confidence = confidence
        self.cv = cv
        self.pos_label = pos_label

    def set_params(self, **params: Any) -> Self:
        """Set parameters. What a comparison learnt was for the old ones, so it is dropped."""
        if params:
            self.__dict__.pop("_compared", None)
        super().set_params(**params)
        return self

    def fit(
        self,
        X: Table,
        y: PerRow,
        *,
        groups: Any = None,
        time: Any = None,
        sample_weight: PerRow = None,
        **params: Any,
    ) -> Self:
        """Learn the calibration and the rule on held-out rows, and fit the estimator.

        `y` may be a column's name. `groups` and `time` have a value for each row. `params` go to
        the learner: those with a value for each row follow their rows, and validation rows go
        through the preprocessing. A Dask collection or a LazyFrame is collected.
        """
        arrays = {"groups": groups, "time": time}
        return self._fit_rows(*self._read(X, y, arrays, sample_weight, params))

    def _read_goal(self, data: Dataset) -> tuple[Any, Any]:
        if not ranking_method(self.estimator):
            raise ValueError(
                "A threshold needs predict_proba or decision_function, and "
                f"{type(self.estimator).__name__} has neither. Choose an estimator that has."
            )
        is_required = self.costs is not None or isinstance(self.goal, Mapping)
        positive = self._kind.positive(data.y, self.pos_label, is_required=is_required)
        if positive is None:
            # scikit-learn's estimator checks look for the first sentence.
            raise ValueError(
                "Only binary classification is supported. A threshold needs two classes, not "
                f"{len(np.unique(data.y))}: say which is positive, as in y == 'fraud'."
            )
        return goals.read_goal(self.goal, self.confidence, data, positive), positive

    def _folds(self, data: Dataset, positive: Label) -> tuple[Dataset, list[folds.Fold]]:
        is_positive = data.y == positive
        if min(n := int(is_positive.sum()), len(data) - n) < N_FOLDS:
            raise ValueError(
                f"A threshold needs {N_FOLDS} rows of each class to learn from, and there are {n} "
                f"positive rows of {len(data)}. Add rows."
            )
        data, found = folds.settled(self.cv or N_FOLDS, data, self._kind, shuffle=True)
        if self.confidence is not None:
            is_given = hasattr(self.cv, "split") or hasattr(self.cv, "__iter__")
            found = [
                found[-1] if is_given else folds.hold_out(data, self._kind, _HELD_FOR_CONFIDENCE)
            ]
        return data, with_both_outcomes(found, is_positive)

    def _carried(self, data: Dataset) -> Decision | None:
        """What a comparison learnt, if this fit cannot learn it again."""
        lacking = self._lacking(data)
        if self._compared is None or self.confidence is not None or not lacking:
            return None
        if (was_weighted := self._compared.is_weighted) != (data.weights is not None):
            raise ValueError(
                f"This model's rule was learnt {'with' if was_weighted else 'without'} "
                f"sample_weight, and holds only so. {'Pass' if was_weighted else 'Leave out'} "
                f"sample_weight, or pass {', '.join(f'{name}=' for name in lacking)} to fit."
            )
        return self._compared

    def _held_out_scores(
        self, data: Dataset, found: list[folds.Fold], fitted: Callable[[Dataset], Any]
    ) -> tuple[Array, Array]:
        """Held-out rows and their scores. The last model to be `fitted` is the one that ships."""
        if self.confidence is not None:  # which is proved only for the very model that scored them
            return scored_out_of_fold(data, found, lambda a, b: raw_scores(fitted(a), b.X))
        scored = []
        for train, test in found:
            model = fitted(data.part(train))
            seen = seen_scores(model, data, N_PROBES, train)
            scored.append(FoldScores(test, raw_scores(model, data.part(test).X), seen))
        return on_one_scale(scored, seen_scores(fitted(data), data, N_PROBES), self.estimator)

    def _fit_rows(self, data: Dataset, params: Mapping[str, Any]) -> Self:
        goal, positive = self._read_goal(data)
        learner, chain = parts.learner_in(self.estimator), ChainClassifier(self.estimator)
        chain._unnamed = self._unnamed
        for_fit = {
            n: v for n, v in params.items() if has_fit_parameter(learner, n) or not takes(goal, n)
        }
        fitted = partial(chain._fit_rows, params=for_fit)
        if (decision := self._carried(data)) is not None:
            decision = decision.carried_to(fitted(data), data)
        else:
            self._refuse_to_split(data, "Learning a rule")
            data, found = self._folds(data, positive)
            held = self._held_out_scores(data, found, fitted)
            decision = learn_decision(data, *held, self.estimator, goal, positive)
        chain._label_name, chain._apart = self._label_name, self._apart
        self.classes_, self.pos_label_ = np.unique(data.y), positive
        calibrated = CalibratedClassifier(self.estimator, decision.calibration)
        self.estimator_, self.threshold_ = (
            calibrated._around(chain, self.classes_),
            decision.threshold,
        )
        return self

    @property
    def rule_(self) -> str:
        """The rule in one line, in which `p` is a row's probability of `pos_label_`."""
        if self.threshold_ is not None:
            return f"p >= {self.threshold_!r}"
        miss, alarm = (
            f"{name}(X)" if callable(cost := self.costs[name]) else _as_term(cost)
            for name in ("false_negative", "false_positive")
        )
        return f"p * {miss} > (1 - p) * {alarm}"

    def _ask(self, method: str, X: Table) -> Any:
        check_is_fitted(self, "estimator_")
        return getattr(self.estimator_, method)(X)

    def predict_proba(self, X: Table) -> Any:
        """Each class's true probability, in the order of `classes_`, on X's device."""
        return self._ask("predict_proba", X)

    def predict_log_proba(self, X: Table) -> Any:
        """The logarithm of `predict_proba`."""
        return self._ask("predict_log_proba", X)

    def decision_function(self, X: Table) -> Any:
        """The log-odds of the second of `classes_`. The rule's own cut is not at 0."""
        return self._ask("decision_function", X)

    def predict(self, X: Table) -> Any:
        """Each row's label, by the rule."""
        check_is_fitted(self, "estimator_")
        X, positive = in_memory(X), self.classes_.tolist().index(self.pos_label_)
        p = host_array(self.predict_proba(X))[:, positive]
        if self.threshold_ is None:
            costs = read_costs(without_label(X, self._label_name), **self.costs)
            is_flagged = goals.is_cheaper_flagged(p, costs)
        else:
            is_flagged = p >= self.threshold_
        codes = np.where(is_flagged, positive, 1 - positive)
        return answer_for(X, labels_at(self.classes_, codes, place_of(X)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
