"""A random forest whose trees each see balanced rows."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import accuracy_score
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_random_state
from sklearn.utils.class_weight import compute_class_weight, compute_sample_weight

from gpuimb._core import rules
from gpuimb._core.arrays import Array
from gpuimb._core.warn import warn
from gpuimb._interop.fitting import fit_learner
from gpuimb._interop.placement import on_host
from gpuimb._sampling.strategy import UNDER
from gpuimb.ensemble._answers import as_trees_read, probabilities, total, where_readable
from gpuimb.ensemble._base import (
    LARGEST_SEED,
    BaseEnsemble,
    Training,
    as_pipelines,
    draw,
    share_of,
    strategy_in_codes,
    warn_of_unscored,
)
from gpuimb.under_sampling import RandomUnderSampler

_TREE_PARAMETERS = (
    *("criterion", "max_depth", "min_samples_split", "min_samples_leaf", "max_features"),
    *("min_weight_fraction_leaf", "max_leaf_nodes", "min_impurity_decrease", "ccp_alpha"),
    "monotonic_cst",
)


def _bootstrap(tree: Any, n_rows: int, n_drawn: int, weights: Array | None = None) -> Array:
    """How often each of a tree's rows is drawn. Heavier rows are drawn more often."""
    rng = np.random.RandomState(tree.random_state)
    if weights is None:
        drawn = rng.randint(0, n_rows, n_drawn)
    else:
        drawn = rng.choice(n_rows, n_drawn, p=weights / weights.sum())
    return np.bincount(drawn, minlength=n_rows)


class BalancedRandomForestClassifier(BaseEnsemble, RandomForestClassifier):  # type: ignore[misc]
    """A random forest that draws equally from each class for each tree (Chen et al., 2004).

    The trees are scikit-learn's, fitted on the host. They predict on the device for device input.

    Parameters
    ----------
    sampling_strategy, replacement
        As in `RandomUnderSampler`. The defaults draw every class, with replacement, to the size
        of the smallest.
    bootstrap : bool
        Bootstrap again from each tree's balanced rows. `max_samples` and `oob_score` need it.
    oob_score : bool or callable
        A tree scores only those of its balanced rows that the bootstrap left out, so most rows of
        a large class get few votes or none.
    n_jobs : int or None
        Threads, for the trees. None follows the config on large data.
    others
        As in scikit-learn's RandomForestClassifier.

    Attributes
    ----------
    estimators_, samplers_, pipelines_ : list
        The trees, their samplers, and each pair as a pipeline.
    estimators_samples_ : list of ndarray
        Each tree's balanced rows.
    feature_importances_, classes_ : ndarray
    oob_score_, oob_decision_function_
        With `oob_score`.

    >>> X, y = [[0], [1], [2], [3], [8], [9]], [0, 0, 0, 0, 1, 1]
    >>> BalancedRandomForestClassifier(10, random_state=0).fit(X, y).predict([[1], [8]])
    array([0, 1])
    """

    _rules: ClassVar = {
        "bootstrap": rules.BOOLEAN,
        "oob_score": rules.BOOLEAN | rules.CALLABLE,
        "max_samples": rules.number(0, above=True) | rules.NONE,
        "class_weight": rules.one_of("balanced", "balanced_subsample")
        | rules.instance(Mapping)
        | rules.NONE,
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: Any = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: Any = False,
        sampling_strategy: Any = "all",
        replacement: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
    ) -> None:
        super().__init__(
            n_estimators,
            criterion=criterion,
            max_depth=max_depth,
            min_samples_split=min_samples_split,
            min_samples_leaf=min_samples_leaf,
            min_weight_fraction_leaf=min_weight_fraction_leaf,
            max_features=max_features,
            max_leaf_nodes=max_leaf_nodes,
            min_impurity_decrease=min_impurity_decrease,
            bootstrap=bootstrap,
            oob_score=oob_score,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
            warm_start=warm_start,
            class_weight=class_weight,
            ccp_alpha=ccp_alpha,
            max_samples=max_samples,
            monotonic_cst=monotonic_cst,
        )
        self.sampling_strategy = sampling_strategy
        self.replacement = replacement

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow each tree on its own balanced draw, with the weights of its rows."""
        data = self._read_training(X, y, sample_weight)
        if self.oob_score and not self.bootstrap:
            raise ValueError("oob_score needs rows that a tree left out. Set bootstrap=True.")
        if self.max_samples is not None and not self.bootstrap:
            warn("max_samples sizes the bootstrap, so it is ignored. Set bootstrap=True.")
        data = data._replace(weights=self._with_class_weights(data))
        n_kept = self._n_members_kept()
        strategy = strategy_in_codes(self.sampling_strategy, self.classes_, data.codes, UNDER)
        self.n_outputs_ = 1
        self.estimator_ = self._learner().set_params(
            **{name: getattr(self, name) for name in _TREE_PARAMETERS}
        )
        self.base_sampler_ = RandomUnderSampler(
            sampling_strategy=strategy, replacement=self.replacement
        )
        seeds = check_random_state(self.random_state).randint(
            LARGEST_SEED, size=(self.n_estimators, 2)
        )
        new = list(self._in_parallel(partial(self._grown, data), seeds[n_kept:].tolist(), data.X))
        self.estimators_: list[Any] = (self.estimators_ if n_kept else []) + [t for t, _ in new]
        self.samplers_: list[Any] = (self.samplers_ if n_kept else []) + [s for _, s in new]
        self.pipelines_ = as_pipelines(self.samplers_, self.estimators_)
        for stale in ("oob_score_", "oob_decision_function_"):
            self.__dict__.pop(stale, None)
        if self.oob_score:
            self._score_out_of_bag(data)
        return self

    @property
    def estimators_samples_(self) -> list[Array]:
        return [sampler.sample_indices_ for sampler in self.samplers_]

    def _learner(self) -> Any:
        return DecisionTreeClassifier()

    def _with_class_weights(self, data: Training) -> Array | None:
        if self.class_weight is None or (
            self.class_weight == "balanced_subsample" and self.bootstrap
        ):
            return data.weights
        if isinstance(self.class_weight, str):
            sizes = np.bincount(data.codes, data.weights)
            by_class = sizes.sum() / (len(sizes) * np.where(sizes > 0, sizes, np.inf))
        else:
            named = dict(self.class_weight)
            by_class = compute_class_weight(named, classes=self.classes_, y=self.classes_)
        return by_class[data.codes] * (1.0 if data.weights is None else data.weights)

    def _bootstrap_of(self, data: Training, tree: Any, rows: Array) -> Array:
        n_drawn = min(share_of(self.max_samples, len(data.codes)), len(rows))
        return _bootstrap(tree, len(rows), n_drawn, data.weights_of(rows))

    def _grown(self, data: Training, seeds: list[int]) -> tuple[Any, Any]:
        tree = clone(self.estimator_).set_params(random_state=seeds[0])
        sampler = clone(self.base_sampler_).set_params(random_state=seeds[1])
        rows = draw(sampler, data.codes, self.n_features_in_)
        codes, weights = data.codes[rows], data.weights_of(rows)
        if self.bootstrap:
            weights = self._bootstrap_of(data, tree, rows)
            if self.class_weight == "balanced_subsample":
                drawn = np.repeat(np.arange(len(rows)), weights)
                weights = weights * compute_sample_weight("balanced", codes, indices=drawn)
        return fit_learner(tree, data.rows_of_X(rows), codes, weights), sampler

    def _probabilities(self, X: Any) -> Array:
        def of_all(rows: Any) -> Array:
            of_tree = partial(
                probabilities, X=as_trees_read(rows), labels=np.arange(self.n_classes_)
            )
            return total(self._in_parallel(of_tree, self.estimators_, rows))

        return where_readable(self.estimator_, of_all, X) / len(self.estimators_)

    def _score_out_of_bag(self, data: Training) -> None:
        codes, n_rows = np.arange(self.n_classes_), len(data.codes)
        votes, n_votes = np.zeros((n_rows, self.n_classes_)), np.zeros((n_rows, 1))
        for tree, rows in zip(self.estimators_, self.estimators_samples_, strict=True):
            if rows.max() >= n_rows:
                raise ValueError("oob_score needs the rows of the first fit. Set warm_start=False.")
            left_out = np.unique(rows[self._bootstrap_of(data, tree, rows) == 0])
            if len(left_out):
                votes[left_out] += probabilities(tree, on_host(data.rows_of_X(left_out)), codes)
                n_votes[left_out] += 1
        warn_of_unscored(int((n_votes == 0).sum()))
        self.oob_decision_function_ = votes / np.maximum(n_votes, 1)
        score = self.oob_score if callable(self.oob_score) else accuracy_score
        self.oob_score_ = score(self.classes_[data.codes], self.classes_[votes.argmax(axis=1)])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = False
        return tags
