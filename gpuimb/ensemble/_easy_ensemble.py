"""EasyEnsemble."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.ensemble import AdaBoostClassifier
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gpuimb._core import rules
from gpuimb._core.arrays import Array
from gpuimb._core.types import Estimator, PerRow, Seed, Strategy, Table
from gpuimb._interop.answers import as_decisions, logits, softmax, vote_weight
from gpuimb._sampling.strategy import UNDER
from gpuimb.ensemble._base import (
    LEARNER,
    Training,
    draw,
    mean_importances,
    read_classes,
    rows_by_class,
    strategy_in_codes,
)
from gpuimb.ensemble._boosted_stumps import fit_member
from gpuimb.ensemble._independent import IndependentMembers, seeded_member
from gpuimb.ensemble._streamed import Drawn
from gpuimb.pipeline import Pipeline
from gpuimb.under_sampling import RandomUnderSampler


class EasyEnsembleClassifier(IndependentMembers):
    """Boost on several balanced random subsets, and combine the results (Liu et al., 2009).

    Parameters
    ----------
    n_estimators : int
        The number of subsets, and so of members.
    estimator : classifier or None
        The learner that each member clones. None is scikit-learn's AdaBoostClassifier, with 50
        stumps.
    aggregation : "average" or "pooled"
        The mean of the members' probabilities, or the paper's single weighted vote of all their
        weak learners. For a learner other than AdaBoost, "pooled" averages its log-odds.
    warm_start : bool
        Keep the members already fitted, and add more up to `n_estimators`.
    sampling_strategy : str, float, dict or callable
        Which classes each draw cuts down, and to what size. A name cuts the classes that it covers
        to the size of the smallest: "majority", "not minority" (also called "auto"),
        "not majority" or "all". A float, for two classes, is the minority's size over the
        majority's after the draw. A dict maps a label to its number of rows, and a callable takes y
        and returns such a dict.
    replacement : bool
        Whether a draw may pick the same row more than once.
    n_jobs : int or None
        The number of threads that fit and query the members. -1 is every core. None is the
        configured `n_threads` for trees on large data, and otherwise 1.
    random_state : int, RandomState or None
        Seeds the draws and the members. An int gives the same model every time.
    verbose : int
        Above 0, print progress as members finish.

    Attributes
    ----------
    estimators_ : list of Pipeline
        The fitted members, each with the steps "sampler" and "classifier". They predict positions
        in `classes_`, not the labels themselves.
    estimator_ : Pipeline
        The unfitted member that the others are cloned from.
    subsets_ : list of ndarray
        The numbers of the rows that each member was fitted on.
    estimators_features_ : list of ndarray
        The positions of the columns that each member reads, which is all of them.
    classes_ : ndarray
        The labels, sorted.
    n_classes_ : int
        The number of classes.
    n_features_in_ : int
        The number of columns in X.
    feature_names_in_ : ndarray
        The columns' names. Set when X is a frame whose column names are all text.

    >>> X, y = [[0], [1], [2], [3], [8], [9]], [0, 0, 0, 0, 1, 1]
    >>> model = EasyEnsembleClassifier(n_estimators=2, random_state=0).fit(X, y)
    >>> model.predict([[1], [8]]), [len(rows) for rows in model.subsets_]
    (array([0, 1]), [4, 4])
    """

    _rules: ClassVar = {"estimator": LEARNER, "aggregation": rules.one_of("average", "pooled")}

    def __init__(
        self,
        n_estimators: int = 10,
        estimator: Estimator = None,
        *,
        aggregation: str = "average",
        warm_start: bool = False,
        sampling_strategy: Strategy = "auto",
        replacement: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.estimator = estimator
        self.aggregation = aggregation
        self.warm_start = warm_start
        self.sampling_strategy = sampling_strategy
        self.replacement = replacement
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def draw_subsets(self, y: PerRow) -> list[Array]:
        """The row indices that `fit` would train on, with the same seed. Nothing is trained.

        >>> EasyEnsembleClassifier(2, random_state=0).draw_subsets([0, 0, 0, 0, 0, 1])
        [array([..., 5]), array([..., 5])]
        """
        rules.check_parameters(self)
        classes, codes = read_classes(y)
        template = self._member_for(classes, codes)
        by_class = rows_by_class(codes)
        return [
            draw(seeded_member(template, seed)[0], codes, by_class, 1) for seed in self._seeds()
        ]

    def fit(self, X: Table, y: PerRow, sample_weight: PerRow = None) -> Self:
        """Fit a member on each subset, with the weights of its rows."""
        data = self._read_training(X, y, sample_weight)
        n_kept = self._n_members_kept()
        self.estimator_ = self._member_for(self.classes_, data.codes)

        def drawn(data: Training, seed: int) -> Drawn:
            member = seeded_member(self.estimator_, seed)
            return member, draw(member[0], data.codes, data.by_class, self.n_features_in_)

        def fitted(data: Training, pair: Drawn) -> Any:
            member, rows = pair
            subset = data.rows_of_X(rows), data.codes[rows], data.weights_of(rows)
            member.steps[1] = member.steps[1][0], fit_member(member[1], *subset)
            return member

        new = self._fitted_apart(data, self._seeds()[n_kept:], drawn, fitted)
        self.estimators_ = (self.estimators_ if n_kept else []) + new
        self.estimators_features_ = [np.arange(self.n_features_in_)] * len(self)
        self.subsets_ = [member[0].sample_indices_ for member in self]
        self._n_rows = len(data.codes)
        return self

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows offered to each member's sampler, which is all of them. See `subsets_`."""
        return [np.arange(self._n_rows) for _ in self]

    @property
    def feature_importances_(self) -> Array:
        """The members' importances, if they have them, averaged as their votes are."""
        check_is_fitted(self)
        learners = [member[-1] for member in self]
        weights = list(map(vote_weight, learners)) if self.aggregation == "pooled" else None
        return mean_importances(learners, self.n_features_in_, weights=weights)

    @available_if(  # type: ignore[untyped-decorator]
        lambda self: self.aggregation == "pooled" or hasattr(self._learner(), "decision_function")
    )
    def decision_function(self, X: Table) -> Array:
        """The members' mean decision function, or the log-odds of the pooled vote."""
        if self.aggregation == "pooled":
            return self._answer(lambda rows: as_decisions(self._pooled_logits(rows)), X)
        return self._answer(self._mean_decision, X)

    def _learner(self) -> Any:
        return AdaBoostClassifier() if self.estimator is None else self.estimator

    def _member_for(self, classes: Array, codes: Array) -> Pipeline:
        strategy = strategy_in_codes(self.sampling_strategy, classes, codes, UNDER)
        sampler = RandomUnderSampler(sampling_strategy=strategy, replacement=self.replacement)
        return self._template(sampler, classes)

    def _pooled_logits(self, X: Table) -> Array:
        codes = np.arange(self.n_classes_)
        vote = self._summed(lambda model, rows: vote_weight(model) * logits(model, rows, codes), X)
        return vote / sum(vote_weight(member[-1]) for member in self)

    def _probabilities(self, X: Table) -> Array:
        if self.aggregation == "pooled":
            return softmax(self._pooled_logits(X))
        return super()._probabilities(X)
