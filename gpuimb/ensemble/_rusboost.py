"""RUSBoost."""

import warnings
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.metrics import accuracy_score
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from gpuimb._core import rules
from gpuimb._core.arrays import Array, move, namespace_on, on_device, to_host
from gpuimb._core.types import Estimator, PerRow, Seed, Strategy, Table
from gpuimb._core.warn import warn
from gpuimb._interop import answers
from gpuimb._interop.estimators import clone_for, library_of, needs_codes, seed_estimator
from gpuimb._interop.fitting import fit_learner, weight_keyword
from gpuimb._interop.placement import host_array, on_host
from gpuimb._sampling.strategy import UNDER
from gpuimb.containers import answer_for, open_container
from gpuimb.containers.base import distinct
from gpuimb.ensemble._base import (
    LEARNER,
    BaseEnsemble,
    HasMembers,
    Training,
    as_pipelines,
    draw,
    strategy_in_codes,
)
from gpuimb.under_sampling import RandomUnderSampler

_EPSILON = np.finfo(np.float64).eps


def _scaled_to(totals: Array, weights: Array, codes: Array) -> Array:
    """The weights, scaled so that each class's come to its total, unless they are all zero."""
    sums = np.bincount(codes, weights, len(totals))
    return weights * (totals / np.where(sums > 0, sums, np.inf))[codes]


def _has_missing(X: Table) -> bool:
    rows = open_container(X)
    with on_device(rows.device):
        return distinct(rows.kinds()) == {"number"} and bool(np.isnan(rows.matrix().largest()))


def _small_codes(learner: Estimator, labels: Array, X: Table) -> Array:
    """Predicted codes in the narrowest type, since they leave a device or a worker in
    every round.
    """
    return answers.predicted_codes(learner, X, labels).astype(np.min_scalar_type(len(labels)))


class RUSBoostClassifier(HasMembers, BaseEnsemble):
    """AdaBoost in which each weak learner sees a fresh balanced draw (Seiffert et al., 2010).

    Each round scores every row. With device input that happens on the device for scikit-learn's
    trees and for learners that read it. Any other learner needs one copy of X on the host.

    Parameters
    ----------
    estimator : classifier or None
        The weak learner, whose `fit` must take `sample_weight`. None is a stump: a tree of one
        split.
    n_estimators : int
        The most rounds. Boosting ends early at a learner that is perfect.
    learning_rate : float
        Scales each learner's vote, and how much weight its mistakes gain. Lower needs more rounds.
    algorithm : "deprecated", "SAMME" or "SAMME.R"
        Kept for imbalanced-learn's callers. Setting it warns. The default is SAMME.
    sampling_strategy : str, float, dict or callable
        Which classes each draw cuts down, and to what size. A name cuts the classes that it covers
        to the size of the smallest: "majority", "not minority" (also called "auto"),
        "not majority" or "all". A float, for two classes, is the minority's size over the
        majority's after the draw. A dict maps a label to its number of rows, and a callable takes y
        and returns such a dict.
    replacement : bool
        Whether a draw may pick the same row more than once.
    random_state : int, RandomState or None
        Seeds the draws and the members. An int gives the same model every time.
    initial_weights : "uniform" or "balanced"
        "uniform" starts every row at the same weight, as imbalanced-learn does. On a rare minority
        a learner soon does no better than chance, and boosting stops there with a warning.
        "balanced" starts every class at the same total weight, scales each class's drawn rows up to
        that class's weight, and skips a round that fails.

    Attributes
    ----------
    estimators_ : list of classifiers
        The weak learners that were kept.
    samplers_ : list of RandomUnderSampler
        What drew each one's rows.
    pipelines_ : list of Pipeline
        Each sampler with its learner.
    estimator_ : classifier
        The unfitted learner that the others are cloned from.
    base_sampler_ : RandomUnderSampler
        The unfitted sampler that the others are cloned from.
    estimator_weights_ : ndarray
        Each kept learner's vote, then zeros up to `n_estimators`.
    estimator_errors_ : ndarray
        The share of the weight that each kept learner got wrong, then ones up to `n_estimators`.
    classes_ : ndarray
        The labels, sorted.
    n_classes_ : int
        The number of classes.
    n_features_in_ : int
        The number of columns in X.
    feature_names_in_ : ndarray
        The columns' names. Set when X is a frame whose column names are all text.

    >>> X, y = [[0], [1], [2], [3], [8], [9]], [0, 0, 0, 0, 1, 1]
    >>> RUSBoostClassifier(random_state=0).fit(X, y).predict([[1], [8]])
    array([0, 1])
    """

    _rules: ClassVar = {
        "estimator": LEARNER,
        "learning_rate": rules.number(0, above=True),
        "algorithm": rules.one_of("deprecated", "SAMME", "SAMME.R"),
        "initial_weights": rules.one_of("uniform", "balanced"),
    }
    initial_weights = "uniform"  # for a model that was pickled before it had the parameter
    _met_missing = False

    def __init__(
        self,
        estimator: Estimator = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        algorithm: str = "deprecated",
        sampling_strategy: Strategy = "auto",
        replacement: bool = False,
        random_state: Seed = None,
        initial_weights: str = "uniform",
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.algorithm = algorithm
        self.sampling_strategy = sampling_strategy
        self.replacement = replacement
        self.random_state = random_state
        self.initial_weights = initial_weights

    def fit(self, X: Table, y: PerRow, sample_weight: PerRow = None) -> Self:
        """Boost, starting from `sample_weight`."""
        data = self._read_training(X, y, sample_weight)
        self.estimator_ = self._checked_learner()
        strategy = strategy_in_codes(self.sampling_strategy, self.classes_, data.codes, UNDER)
        self.base_sampler_ = RandomUnderSampler(
            sampling_strategy=strategy, replacement=self.replacement
        )
        self.estimators_, self._met_missing = [], not data.is_streamed and _has_missing(data.X)
        self.samplers_: list[Any] = []
        self.estimator_weights_ = np.zeros(self.n_estimators)
        self.estimator_errors_ = np.ones(self.n_estimators)
        with on_device(answers.device_of_rows(data.X)):
            n_lost = self._boost(data.read_as(partial(answers.as_read_by, self.estimator_)))
        if not self.estimators_:
            raise ValueError(
                "The first weak learner is no better than chance, so there is nothing to boost. "
                + self._remedy()
            )
        self._warn_of_lost_rounds(n_lost)
        self.pipelines_ = as_pipelines(self.samplers_, self.estimators_)
        return self

    @property
    def feature_importances_(self) -> Array:
        """The weak learners' importances, if they have them, averaged as their votes are."""
        check_is_fitted(self)
        pairs = zip(self.estimators_, self.estimator_weights_, strict=False)
        weighted = sum(weight * host_array(model.feature_importances_) for model, weight in pairs)
        return weighted / self.estimator_weights_.sum()

    def decision_function(self, X: Table) -> Array:
        """The weighted vote, as in scikit-learn's AdaBoostClassifier."""
        return self._answer(lambda rows: answers.as_decisions(self._logits(rows), boosted=True), X)

    def staged_decision_function(self, X: Table) -> Iterator[Array]:
        """`decision_function` after each round."""
        return self._stages(lambda logits: answers.as_decisions(logits, boosted=True), X)

    def staged_predict(self, X: Table) -> Iterator[Array]:
        """`predict` after each round."""
        return self._stages(self._labels, X)

    def staged_predict_proba(self, X: Table) -> Iterator[Array]:
        """`predict_proba` after each round."""
        return self._stages(answers.softmax, X)

    def staged_score(self, X: Table, y: PerRow, sample_weight: PerRow = None) -> Iterator[float]:
        """`score` after each round."""
        for predicted in self.staged_predict(X):
            yield accuracy_score(
                on_host(y), to_host(predicted), sample_weight=on_host(sample_weight)
            )

    def _learner(self) -> Any:
        return DecisionTreeClassifier(max_depth=1) if self.estimator is None else self.estimator

    def _checked_learner(self) -> Any:
        learner = clone_for(self._learner(), self.classes_)
        weight_keyword(learner)
        if self.algorithm != "deprecated":
            message = "RUSBoostClassifier's algorithm is deprecated. Leave it out, to get SAMME."
            warnings.warn(message, FutureWarning, stacklevel=3)
        if self.algorithm == "SAMME.R" and not hasattr(learner, "predict_proba"):
            raise TypeError("algorithm='SAMME.R' needs predict_proba. Leave algorithm out.")
        return learner

    def _taught(self) -> Array:
        """The labels to teach a learner: the user's own, which `class_weight` may name, or else
        codes.
        """
        return np.arange(self.n_classes_) if needs_codes(self.estimator_) else self.classes_

    def _remedy(self) -> str:
        balance = (
            "Set initial_weights='balanced', or use" if self.initial_weights == "uniform" else "Use"
        )
        return f"{balance} a stronger estimator, such as a deeper tree."

    def _warn_of_lost_rounds(self, n_lost: int) -> None:
        # Skipping a round now and then is how balanced boosting works.
        if n_lost > (0 if self.initial_weights == "uniform" else len(self)):
            warn(
                f"RUSBoost kept {len(self)} of its {self.n_estimators} rounds, because a weak "
                f"learner was no better than chance on the weighted rows. {self._remedy()}"
            )

    def _boost(self, data: Training) -> int:
        """Returns the number of rounds that were lost to learners no better than chance."""
        rng, taught = check_random_state(self.random_state), self._taught()
        weights = np.ones(len(data.codes)) if data.weights is None else data.weights
        is_balanced, n_lost = self.initial_weights == "balanced", 0
        if is_balanced:
            weights = _scaled_to(np.ones(self.n_classes_), weights, data.codes)
        weights, ignored = weights / weights.sum(), weights == 0
        for stage in range(self.n_estimators):
            weights = np.maximum(weights, _EPSILON)
            weights[ignored] = 0.0
            learner = seed_estimator(clone(self.estimator_), rng)
            sampler = seed_estimator(clone(self.base_sampler_), rng)
            rows = draw(sampler, data.codes, data.by_class, self.n_features_in_)
            drawn = weights[rows]
            if is_balanced:
                drawn = _scaled_to(np.bincount(data.codes, weights), drawn, data.codes[rows])
            # These weigh their penalties against the weights, so those must average 1.
            is_penalised = needs_codes(learner) or library_of(learner) == "lightgbm"
            scale = 1 / drawn.mean() if is_penalised else 1.0
            X = data.rows_of_X(rows)
            self._met_missing |= data.is_streamed and _has_missing(X)
            fit_learner(learner, X, taught[data.codes[rows]], drawn * scale)
            wrong = data.answers(partial(_small_codes, learner, taught)) != data.codes
            error = float(np.average(wrong, weights=weights))
            if error >= 1 - 1 / self.n_classes_ and self.algorithm != "SAMME.R":
                if not is_balanced:
                    return self.n_estimators - stage
                n_lost += 1
                continue
            kept = len(self)
            self.estimators_.append(learner)
            self.samplers_.append(sampler)
            self.estimator_errors_[kept], self.estimator_weights_[kept] = error, 1.0
            if error == 0:
                break
            with np.errstate(over="ignore", invalid="ignore"):
                if self.algorithm == "SAMME.R":
                    weights *= np.exp(self._real_exponents(learner, data))
                else:
                    odds = np.log((1 - error) / error) + np.log(self.n_classes_ - 1.0)
                    self.estimator_weights_[kept] = self.learning_rate * odds
                    weights *= np.where(wrong, np.exp(self.learning_rate * odds), 1.0)
            if not 0 < weights.sum() < np.inf:
                warn(f"RUSBoost's weights overflowed in round {stage + 1}. Lower learning_rate.")
                break
            weights /= weights.sum()
        return n_lost

    def _real_exponents(self, learner: Estimator, data: Training) -> Array:
        table = data.answers(partial(answers.probabilities, learner, labels=self._taught()))
        k = self.n_classes_
        signs = np.where(answers.one_hot(data.codes, k), 1.0, -1 / (k - 1))
        fit = (signs * np.log(np.maximum(table, _EPSILON))).sum(axis=1)
        return -self.learning_rate * (k - 1) / k * fit

    def _running_votes(self, X: Table) -> Iterator[tuple[Array, float]]:
        """After each round, yield each class's votes so far, in one reused array, and their total
        weight.
        """
        X, taught, so_far = answers.as_read_by(self.estimator_, X), self._taught(), 0.0
        votes = namespace_on(answers.device_of_rows(X)).zeros((self.n_classes_, X.shape[0]))
        for learner, weight in zip(self, self.estimator_weights_.tolist(), strict=False):
            answers.add_votes(votes, answers.predicted_codes(learner, X, taught), weight)
            so_far += weight
            yield votes.T, so_far

    def _logits(self, X: Table) -> Array:
        def of_rows(rows: Any) -> Array:
            return answers.vote_logits(*deque(self._running_votes(rows), maxlen=1)[0])

        return answers.where_readable(self.estimator_, of_rows, X)

    def _probabilities(self, X: Table) -> Array:
        return answers.softmax(self._logits(X))

    def _stages(self, finish: Any, X: Table) -> Iterator[Array]:
        check_is_fitted(self)
        rows = self._read_rows(X, fitting=False)
        device, stages = answers.device_of_rows(rows), self._running_votes(rows)
        for _ in self:
            with on_device(device):
                answer = finish(move(answers.vote_logits(*next(stages)), device))
            yield answer_for(X, answer)
