"""BalanceCascade."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.ensemble import AdaBoostClassifier
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from gpuimb._core import rules
from gpuimb._core.arrays import Array, namespace, on_device, to_host
from gpuimb._core.types import Estimator, PerRow, Seed, Table
from gpuimb._interop import answers
from gpuimb._interop.estimators import seed_estimator
from gpuimb._interop.in_codes import in_codes
from gpuimb.ensemble._base import LEARNER, BaseEnsemble, HasMembers, Training, mean_importances
from gpuimb.ensemble._boosted_stumps import fit_member

_CLEARANCE = 1e-9  # so that rounding cannot move a score across a threshold


def _threshold(descending: Array, n_passing: int, of_minority: Array) -> float:
    """The threshold that lets `n_passing` of the pool's scores through, as nearly as ties allow.

    A tie that the cut falls inside passes whole if minority rows share it, since no later stage
    can win them back. Otherwise it fails whole.
    """
    if n_passing >= len(descending):  # nothing is to be pruned: keep the learner's own boundary
        return 0.0
    cut = float(descending[n_passing])
    tie_passes = descending[n_passing - 1] == cut and (of_minority == cut).any()
    return cut - _CLEARANCE if tie_passes else cut + _CLEARANCE


class BalanceCascadeClassifier(HasMembers, BaseEnsemble):
    """Boost on balanced subsets, dropping the majority rows already learnt (Liu et al., 2009).

    Each stage fits on the minority and an equal draw from a pool of majority rows, then keeps the
    share f of the pool that looks most like the minority. f is such that the last pool is the
    minority's size. Where classes overlap the late pools are mostly noise, and EasyEnsemble can
    do better. Two classes only: wrap it in scikit-learn's OneVsRestClassifier for more.

    Parameters
    ----------
    n_estimators : int
        The number of stages, at least 2.
    estimator : classifier or None
        The learner that each stage clones. None is scikit-learn's AdaBoostClassifier, with 50
        stumps.
    aggregation : "pooled" or "cascade"
        "pooled" is one weighted vote of every stage's weak learners. With "cascade", a row is
        minority only if it passes every stage's threshold in turn, which suits only a rare
        minority.
    random_state : int, RandomState or None
        Seeds the draws and the members. An int gives the same model every time.

    Attributes
    ----------
    estimators_ : list of classifiers
        The fitted stages. They predict positions in `classes_`, not the labels themselves.
    thresholds_ : ndarray
        For each stage, the log-odds of the minority that the share f of its pool exceeds.
    pool_sizes_ : ndarray
        The number of majority rows that each stage drew from.
    subsets_ : list of ndarray
        The numbers of the rows that each stage was fitted on.
    classes_ : ndarray
        The labels, sorted.
    n_classes_ : int
        The number of classes.
    n_features_in_ : int
        The number of columns in X.
    feature_names_in_ : ndarray
        The columns' names. Set when X is a frame whose column names are all text.

    >>> X, y = [[x] for x in [*range(16), 30, 31, 32, 33]], [0] * 16 + [1] * 4
    >>> model = BalanceCascadeClassifier(3, random_state=0).fit(X, y)
    >>> model.pool_sizes_, model.predict([[2], [31]])
    (array([16,  8,  4]), array([0, 1]))
    """

    _rules: ClassVar = {
        "n_estimators": rules.integer(2, 10**6),
        "estimator": LEARNER,
        "aggregation": rules.one_of("pooled", "cascade"),
    }

    def __init__(
        self,
        n_estimators: int = 10,
        estimator: Estimator = None,
        *,
        aggregation: str = "pooled",
        random_state: Seed = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.estimator = estimator
        self.aggregation = aggregation
        self.random_state = random_state

    def fit(self, X: Table, y: PerRow, sample_weight: PerRow = None) -> Self:
        """Fit the stages in turn. Weights go to the learners, and do not affect the pruning."""
        data = self._read_training(X, y, sample_weight)
        if self.n_classes_ > 2:
            # scikit-learn's estimator checks look for the first sentence.
            raise ValueError(
                f"Only binary classification is supported. y has {self.n_classes_} classes: wrap "
                "BalanceCascadeClassifier in OneVsRestClassifier, or use EasyEnsembleClassifier."
            )
        rng = check_random_state(self.random_state)
        self._minority = int(2 * data.codes.sum() <= len(data.codes))
        minority = np.flatnonzero(data.codes == self._minority)
        pool = np.flatnonzero(data.codes != self._minority)
        rate = (len(minority) / len(pool)) ** (1 / (self.n_estimators - 1))
        stages = []
        for _ in range(self.n_estimators):
            rows = np.concatenate([rng.permutation(pool)[: len(minority)], minority])
            learner = seed_estimator(in_codes(self._learner(), self.classes_), rng)
            with on_device(answers.device_of_rows(data.X)):
                subset = data.rows_of_X(rows), data.codes[rows], data.weights_of(rows)
                fit_member(learner, *subset)
                scored = self._margins_of_rows(learner, data, np.concatenate([pool, minority]))
            margins, of_minority = np.split(scored, [len(pool)])
            # Boosted scores tie heavily, so rows go by rank. Ties fall at random, not by row order.
            shuffled = rng.permutation(len(pool))
            ranked = shuffled[np.argsort(-margins[shuffled], kind="stable")]
            n_passing = round(rate * len(pool))
            threshold = _threshold(margins[ranked], n_passing, of_minority)
            stages.append((learner, rows, threshold, len(pool)))
            pool = np.sort(pool[ranked[: max(n_passing, len(minority))]])
        learners, subsets, thresholds, pool_sizes = zip(*stages, strict=True)
        self.estimators_, self.subsets_ = list(learners), list(subsets)
        self.thresholds_, self.pool_sizes_ = np.array(thresholds), np.array(pool_sizes)
        return self

    @property
    def feature_importances_(self) -> Array:
        """The stages' importances, if they have them, averaged as in the pooled vote."""
        check_is_fitted(self)
        weights = list(map(answers.vote_weight, self))
        return mean_importances(self.estimators_, self.n_features_in_, weights=weights)

    def decision_function(self, X: Table) -> Array:
        """Positive for `classes_[1]`. With "cascade", its size says how early a row fell out."""
        return self._answer(self._decisions, X)

    def _learner(self) -> Any:
        return AdaBoostClassifier() if self.estimator is None else self.estimator

    def _margins(self, learner: Estimator, X: Table) -> Array:
        """The log-odds of the minority."""
        logits = answers.logits(learner, X, np.arange(2))
        return logits[:, self._minority] - logits[:, 1 - self._minority]

    def _margins_of_rows(self, learner: Estimator, data: Training, rows: Array) -> Array:
        def margins(X: Table) -> Array:
            return to_host(self._margins(learner, answers.readable(learner, X)))

        if data.is_streamed:  # scoring every row where it is beats fetching the pool
            return data.answers(margins)[rows]
        blocks = answers.blocks(len(rows), self.n_features_in_)
        return np.concatenate([margins(data.rows_of_X(rows[block])) for block in blocks])

    def _pooled(self, X: Table) -> Array:
        """The stages' pooled vote.

        It ignores the thresholds, whose sum would pass nearly all rows.
        """
        votes = (answers.vote_weight(learner) * self._margins(learner, X) for learner in self)
        return answers.total(votes) / sum(map(answers.vote_weight, self))

    def _cascaded(self, X: Table) -> Array:
        """The cascade's score: -1 for each stage not reached, plus the last excess squeezed into
        (-1, 1).
        """
        score: Any = None
        passing: Any = None
        for stage, threshold in enumerate(self.thresholds_.tolist()):
            excess = self._margins(self[stage], X) - threshold
            here = excess / (1 + abs(excess)) - (len(self) - 1 - stage)
            score = here if score is None else namespace(here).where(passing, here, score)
            passing = excess > 0 if passing is None else passing & (excess > 0)
        return score

    def _decisions(self, X: Table) -> Array:
        vote = self._pooled if self.aggregation == "pooled" else self._cascaded
        scores = answers.where_readable(self.estimators_[0], vote, X)
        return scores if self._minority == 1 else -scores

    def _probabilities(self, X: Table) -> Array:
        scores = self._decisions(X)
        return answers.softmax(namespace(scores).stack([-scores, scores], axis=1) / 2)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
