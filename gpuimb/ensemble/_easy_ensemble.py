"""EasyEnsemble."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.ensemble import AdaBoostClassifier
from sklearn.utils.metaestimators import available_if

from gpuimb._core import rules
from gpuimb._core.arrays import Array
from gpuimb._interop.fitting import fit_learner
from gpuimb._sampling.strategy import UNDER
from gpuimb.ensemble._answers import as_decisions, logits, softmax, vote_weight
from gpuimb.ensemble._base import LEARNER, draw, read_classes, strategy_in_codes
from gpuimb.ensemble._independent import IndependentMembers, seeded_member
from gpuimb.pipeline import Pipeline
from gpuimb.under_sampling import RandomUnderSampler


class EasyEnsembleClassifier(IndependentMembers):
    """Boost on several balanced random subsets, and combine the results (Liu et al., 2009).

    Parameters
    ----------
    n_estimators : int
        The number of subsets.
    estimator : classifier or None
        None is scikit-learn's AdaBoostClassifier.
    aggregation : "average" or "pooled"
        The mean of the members' probabilities, or the paper's single weighted vote of all their
        weak learners. For a learner other than AdaBoost, "pooled" averages its log-odds.
    warm_start : bool
        Keep the members already fitted, and add more.
    sampling_strategy, replacement
        As in `RandomUnderSampler`.
    n_jobs : int or None
        Threads, for the members. None follows the config for trees on large data, else is 1.
    random_state : int, RandomState or None
    verbose : int

    Attributes
    ----------
    estimators_ : list of Pipeline
        Each has the steps "sampler" and "classifier", and predicts places in `classes_`.
    subsets_ : list of ndarray
        The rows that each member was fitted on.
    estimator_ : Pipeline
        The unfitted member.
    classes_ : ndarray

    >>> X, y = [[0], [1], [2], [3], [8], [9]], [0, 0, 0, 0, 1, 1]
    >>> model = EasyEnsembleClassifier(n_estimators=2, random_state=0).fit(X, y)
    >>> model.predict([[1], [8]]), [len(rows) for rows in model.subsets_]
    (array([0, 1]), [4, 4])
    """

    _rules: ClassVar = {"estimator": LEARNER, "aggregation": rules.one_of("average", "pooled")}

    def __init__(
        self,
        n_estimators: int = 10,
        estimator: Any = None,
        *,
        aggregation: str = "average",
        warm_start: bool = False,
        sampling_strategy: Any = "auto",
        replacement: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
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

    def draw_subsets(self, y: Any) -> list[Array]:
        """The row indices that `fit` would train on, with the same seed. Nothing is trained.

        >>> EasyEnsembleClassifier(2, random_state=0).draw_subsets([0, 0, 0, 0, 0, 1])
        [array([..., 5]), array([..., 5])]
        """
        rules.check_parameters(self)
        classes, codes = read_classes(y)
        template = self._member_for(classes, codes)
        return [draw(seeded_member(template, seed)[0], codes, 1) for seed in self._seeds()]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit a member on each subset, with the weights of its rows."""
        data = self._read_training(X, y, sample_weight)
        n_kept = self._n_members_kept()
        self.estimator_ = self._member_for(self.classes_, data.codes)

        def fitted(seed: int) -> Any:
            member = seeded_member(self.estimator_, seed)
            rows = draw(member[0], data.codes, self.n_features_in_)
            fit_learner(member[1], data.rows_of_X(rows), data.codes[rows], data.weights_of(rows))
            return member

        new = list(self._in_parallel(fitted, self._seeds()[n_kept:], data.X))
        self.estimators_ = (self.estimators_ if n_kept else []) + new
        self.estimators_features_ = [np.arange(self.n_features_in_)] * len(self)
        self.subsets_ = [member[0].sample_indices_ for member in self]
        self._n_rows = len(data.codes)
        return self

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows offered to each member's sampler, which is all of them. See `subsets_`."""
        return [np.arange(self._n_rows) for _ in self]

    @available_if(  # type: ignore[untyped-decorator]
        lambda self: self.aggregation == "pooled" or hasattr(self._learner(), "decision_function")
    )
    def decision_function(self, X: Any) -> Array:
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

    def _pooled_logits(self, X: Any) -> Array:
        codes = np.arange(self.n_classes_)
        vote = self._summed(lambda model, rows: vote_weight(model) * logits(model, rows, codes), X)
        return vote / sum(vote_weight(member[-1]) for member in self)

    def _probabilities(self, X: Any) -> Array:
        if self.aggregation == "pooled":
            return softmax(self._pooled_logits(X))
        return super()._probabilities(X)
