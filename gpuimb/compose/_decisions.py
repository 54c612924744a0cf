"""Classifiers that learn from the data as it is, and change only how they decide."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuimb._core import rules
from gpuimb._core.arrays import Array
from gpuimb._core.types import Estimator, Label, PerRow, Table
from gpuimb._inputs.pairing import without_label
from gpuimb._interop.costs import COST, read_costs
from gpuimb._interop.estimators import ranking_method
from gpuimb._interop.placement import host_array, labels_at, place_of
from gpuimb._interop.samplers import length_of
from gpuimb._learning.goals import is_cheaper_flagged
from gpuimb._learning.parts import require_true_probabilities
from gpuimb._y import kind_of
from gpuimb._y.label_sets import label_scores
from gpuimb.compose._wrapper import ClassifierWrapper
from gpuimb.containers import answer_for

_ESTIMATOR = {"estimator": rules.having("fit", "predict")}


class MinimumCostClassifier(ClassifierWrapper):
    """Give each row the label whose expected cost is the lower (Elkan, 2001). Two classes only.

    A row is positive where `p * false_negative > (1 - p) * false_positive`. That needs true
    probabilities, so an estimator that resamples or weighs its classes is refused. For one of
    those, use `DecisionClassifier`. After a sampler, the classes' real shares are restored.

    Parameters
    ----------
    estimator : classifier
        What is cloned and fitted. It needs `predict_proba`, and sees every column of X.
    false_negative : number, column name or callable
        What it costs to miss a positive row: one number, one of X's columns, or a function that
        gives a cost for each row of X. No cost may be negative.
    false_positive : number, column name or callable
        What a false alarm costs, in the same forms.
    pos_label : label or None
        The positive class. None is the rarer if that has under 40% of the rows, and else 1 or True.

    Attributes
    ----------
    estimator_ : classifier
        The fitted clone.
    classes_ : ndarray
        The labels, sorted.
    pos_label_ : label
        The positive class.

    >>> from sklearn.dummy import DummyClassifier
    >>> amount = lambda X: np.array(X)[:, 0]
    >>> model = MinimumCostClassifier(DummyClassifier(), false_negative=amount, false_positive=5)
    >>> model.fit([[1]] * 10, ["legit"] * 9 + ["fraud"]).predict([[20], [90]]).tolist()
    ['legit', 'fraud']
    """

    _rules: ClassVar = {**_ESTIMATOR, "false_negative": COST, "false_positive": COST}
    _shift: Array | None = None

    def __init__(
        self,
        estimator: Estimator,
        *,
        false_negative: Any,
        false_positive: Any,
        pos_label: Label = None,
    ) -> None:
        self.estimator = estimator
        self.false_negative = false_negative
        self.false_positive = false_positive
        self.pos_label = pos_label

    def fit(self, X: Table, y: PerRow, sample_weight: PerRow = None, **params: Any) -> Self:
        """Check the costs, and fit the estimator on the rows as they are, with `params`."""
        X, y, sample_weight = self._checked(X, y, sample_weight)
        self._require_probabilities("An expected cost needs probabilities")
        require_true_probabilities(type(self).__name__, self.estimator)
        real, real_weights = self.__dict__.pop("_real_rows", (y, sample_weight))
        classes, shares = self._kind.shares(y, sample_weight)
        labels = self._kind.plain(real, length_of(X) if real is y else None)
        positive = self._kind.positive(labels, self.pos_label, is_required=True)
        if positive is None:
            # scikit-learn's estimator checks look for the first sentence.
            raise ValueError(
                f"Only binary classification is supported. y has {len(classes)} classes: say "
                "which is positive, as in y == 'fraud'."
            )
        read_costs(X, self.false_negative, self.false_positive)
        self._fit_estimator(X, y, sample_weight, params)
        self.classes_, self.pos_label_ = classes, positive
        self._shift = None if real is y else self._kind.shares(real, real_weights)[1] / shares
        return self

    def _note_real_rows(self, y: PerRow, weights: Any) -> None:
        self.__dict__.setdefault("_real_rows", (y, weights))

    def _factors(self) -> Array | None:
        return self._shift

    def predict(self, X: Table) -> Any:
        """Each row's cheaper label. A tie is negative."""
        check_is_fitted(self, "estimator_")
        X = without_label(X, self._label_name)
        positive = self.classes_.tolist().index(self.pos_label_)
        p = host_array(self.predict_proba(X))[:, positive].astype(np.float64)
        costs = read_costs(X, self.false_negative, self.false_positive)
        codes = np.where(is_cheaper_flagged(p, costs), positive, 1 - positive)
        return answer_for(X, labels_at(self.classes_, codes, place_of(X)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class PriorAdjustedClassifier(ClassifierWrapper):
    """Divide each class's probability by its share of the rows (Menon et al., 2021).

    This is logit adjustment. It gives a long tail of small classes their due with no resampling
    and no more training. For a label matrix, each label is adjusted on its own.

    Parameters
    ----------
    estimator : classifier
        What is cloned, and fitted on the rows as they are. It needs `predict_proba`.
    strength : float
        The power to which each share is raised. 0 changes nothing, and 1 treats the classes as
        equally common, which is best for balanced accuracy.

    Attributes
    ----------
    estimator_ : classifier
        The fitted clone.
    classes_ : ndarray
        The labels, sorted.
    class_prior_ : ndarray
        Each class's share of the rows, or of their weight.

    >>> from sklearn.dummy import DummyClassifier
    >>> PriorAdjustedClassifier(DummyClassifier()).fit([[0]] * 4, [0, 0, 0, 1]).predict_proba([[0]])
    array([[0.5, 0.5]])
    """

    _rules: ClassVar = {**_ESTIMATOR, "strength": rules.number(0, 10)}
    _rebalances = True

    def __init__(self, estimator: Estimator, *, strength: float = 1.0) -> None:
        self.estimator = estimator
        self.strength = strength

    def fit(self, X: Table, y: PerRow, sample_weight: PerRow = None, **params: Any) -> Self:
        """Fit the estimator, with `params`, and record each class's share."""
        X, y, sample_weight = self._checked(X, y, sample_weight)
        self._require_probabilities("The adjustment is made to probabilities")
        require_true_probabilities(type(self).__name__, self.estimator)
        self._kind_name = kind_of([], self, y).name
        shares = self._kind.shares(y, sample_weight)
        self._fit_estimator(X, y, sample_weight, params)
        self.classes_, self.class_prior_ = shares
        return self

    def _factors(self) -> Array:
        prior = self.class_prior_
        return np.where(prior, prior, np.inf) ** -float(self.strength)


class LabelThresholdClassifier(ClassifierWrapper):
    """For a label matrix: give a row each label whose score reaches that label's own threshold.

    `compare_samplers` returns one when it has tuned the thresholds.

    Parameters
    ----------
    estimator : classifier
        What is cloned and fitted. Its scores are from `predict_proba`, or else `decision_function`.
    thresholds : list of float
        One for each column of y.

    Attributes
    ----------
    estimator_ : classifier
        The fitted clone.

    >>> from sklearn.dummy import DummyClassifier
    >>> y = [[1, 1], [1, 0], [0, 0], [1, 0]]
    >>> LabelThresholdClassifier(DummyClassifier(), [0.9, 0.2]).fit(y, y).predict([[0, 0]])
    array([[0, 1]])
    """

    _rules: ClassVar = {**_ESTIMATOR, "thresholds": rules.SEQUENCE}
    _kind_name = "label sets"

    def __init__(self, estimator: Estimator, thresholds: Any) -> None:
        self.estimator = estimator
        self.thresholds = thresholds

    def fit(self, X: Table, y: PerRow, sample_weight: PerRow = None, **params: Any) -> Self:
        """Fit the estimator, with `params`."""
        X, y, sample_weight = self._checked(X, y, sample_weight)
        if not ranking_method(self.estimator):
            self._require_probabilities("A threshold needs scores")
        if (n_labels := len(self._kind.shares(y, None)[0])) != len(self.thresholds):
            raise ValueError(
                f"y has {n_labels} labels and there are {len(self.thresholds)} thresholds. Give "
                "one for each."
            )
        self._fit_estimator(X, y, sample_weight, params)
        return self

    def predict(self, X: Table) -> Any:
        """A row of 0 and 1 for each row of X, on the host."""
        scores = label_scores(getattr(self, str(ranking_method(self)))(X))
        return (scores >= np.asarray(self.thresholds)).astype(np.int64)
