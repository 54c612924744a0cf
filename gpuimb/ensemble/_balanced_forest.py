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
from gpuimb._core.arrays import Array, on_device, to_host
from gpuimb._core.types import PerRow, Seed, Strategy, Table
from gpuimb._core.warn import warn
from gpuimb._interop.answers import (
    as_trees_read,
    device_of_rows,
    probabilities,
    readable,
    total,
    where_readable,
)
from gpuimb._interop.fitting import fit_learner
from gpuimb._sampling.strategy import UNDER
from gpuimb.ensemble._base import (
    LARGEST_SEED,
    BaseEnsemble,
    Training,
    as_pipelines,
    draw,
    scored_rows,
    share_of,
    strategy_in_codes,
)
from gpuimb.ensemble._streamed import Drawn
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
    n_estimators : int
        The number of trees.
    criterion : "gini", "entropy" or "log_loss"
        The measure of impurity that a split should lower.
    max_depth : int or None
        The most splits between the root and a leaf. None sets no limit.
    min_samples_split : int or float
        The fewest rows that a node needs to be split: a count, or a share of the tree's rows.
    min_samples_leaf : int or float
        The fewest rows in a leaf: a count, or a share of the tree's rows.
    min_weight_fraction_leaf : float
        The least share of the tree's total weight in a leaf.
    max_features : "sqrt", "log2", int, float or None
        How many columns each split tries: that function of their number, a count, a share, or all.
    max_leaf_nodes : int or None
        The most leaves in a tree, which then makes its best splits first. None sets no limit.
    min_impurity_decrease : float
        The least that a split must lower the tree's weighted impurity.
    bootstrap : bool
        Draw again, with replacement, from each tree's balanced rows. `max_samples` and `oob_score`
        need it.
    oob_score : bool or callable
        Score each row by the trees that never saw it ("out of bag"). True measures accuracy, and a
        function `(y_true, y_pred)` measures what it likes.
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
    warm_start : bool
        Keep the members already fitted, and add more up to `n_estimators`.
    class_weight : dict, "balanced", "balanced_subsample" or None
        Weights on top of the balanced draw. A dict maps a label to its weight. "balanced" weighs a
        class inversely to its size in y, and "balanced_subsample" to its size in each bootstrap.
    ccp_alpha : float
        How hard to prune each tree by cost and complexity. 0 prunes nothing.
    max_samples : int, float or None
        The most rows in a tree's bootstrap: a count, or a share of all X's rows, not of the
        balanced draw. It warns if that is too many to have any effect. None is the size of the
        draw.
    monotonic_cst : list of int or None
        For two classes, one entry for each column: 1 if the probability of `classes_[1]` may only
        rise with it, -1 if it may only fall, and 0 if it is free.

    Attributes
    ----------
    estimators_ : list of DecisionTreeClassifier
        The fitted trees. They predict positions in `classes_`, not the labels themselves.
    samplers_ : list of RandomUnderSampler
        What drew each tree's rows.
    pipelines_ : list of Pipeline
        Each sampler with its tree.
    estimator_ : DecisionTreeClassifier
        The unfitted tree that the others are cloned from.
    base_sampler_ : RandomUnderSampler
        The unfitted sampler that the others are cloned from.
    feature_importances_ : ndarray
        Each column's share of the fall in impurity, averaged over the trees.
    oob_score_ : float
        With `oob_score`, the score of the out-of-bag votes, over the rows that got any.
    oob_decision_function_ : ndarray
        With `oob_score`, each row's out-of-bag probabilities, or zeros if every tree saw it.
    n_outputs_ : int
        The number of labels in a row, which is 1.
    classes_ : ndarray
        The labels, sorted.
    n_classes_ : int
        The number of classes.
    n_features_in_ : int
        The number of columns in X.
    feature_names_in_ : ndarray
        The columns' names. Set when X is a frame whose column names are all text.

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
        sampling_strategy: Strategy = "all",
        replacement: bool = True,
        n_jobs: int | None = None,
        random_state: Seed = None,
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

    def fit(self, X: Table, y: PerRow, sample_weight: PerRow = None) -> Self:
        """Grow each tree on its own balanced draw, with the weights of its rows."""
        data = self._read_training(X, y, sample_weight)
        if self.oob_score and not self.bootstrap:
            raise ValueError(
                "oob_score needs trees to leave out rows of every class. Set bootstrap=True."
            )
        if self.oob_score:
            data.require_memory("oob_score=True", "asks every member about nearly every row")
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
        new = self._fitted_apart(data, seeds[n_kept:].tolist(), self._drawn, self._grown)
        self.estimators_: list[Any] = (self.estimators_ if n_kept else []) + [t for t, _ in new]
        self.samplers_: list[Any] = (self.samplers_ if n_kept else []) + [s for _, s in new]
        self.pipelines_ = as_pipelines(self.samplers_, self.estimators_)
        self._warn_of_idle_max_samples(len(data.codes))
        for stale in ("oob_score_", "oob_decision_function_"):
            self.__dict__.pop(stale, None)
        if self.oob_score:
            self._score_out_of_bag(data)
        return self

    @property
    def estimators_samples_(self) -> list[Array]:
        """The numbers of the rows in each tree's balanced draw, before any bootstrap."""
        return [sampler.sample_indices_ for sampler in self.samplers_]

    def _learner(self) -> Any:
        return DecisionTreeClassifier()

    def _warn_of_idle_max_samples(self, n_rows: int) -> None:
        if self.max_samples is None:
            return
        asked, drawn = share_of(self.max_samples, n_rows), len(self.samplers_[-1].sample_indices_)
        if not self.bootstrap:
            warn("max_samples sizes the bootstrap, so it is ignored. Set bootstrap=True.")
        elif drawn <= asked != n_rows:  # to ask for all rows is to ask for no effect
            warn(
                f"max_samples={self.max_samples} has no effect: it allows {asked:,} of X's "
                f"{n_rows:,} rows, and a tree's balanced draw has only {drawn:,}. Give a count "
                f"under {drawn:,}."
            )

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

    def _drawn(self, data: Training, seeds: list[int]) -> Drawn:
        tree = clone(self.estimator_).set_params(random_state=seeds[0])
        sampler = clone(self.base_sampler_).set_params(random_state=seeds[1])
        return (tree, sampler), draw(sampler, data.codes, data.by_class, self.n_features_in_)

    def _grown(self, data: Training, pair: Drawn) -> tuple[Any, Any]:
        (tree, sampler), rows = pair
        codes, weights = data.codes[rows], data.weights_of(rows)
        if self.bootstrap:
            weights = self._bootstrap_of(data, tree, rows)
            if self.class_weight == "balanced_subsample":
                drawn = np.repeat(np.arange(len(rows)), weights)
                weights = weights * compute_sample_weight("balanced", codes, indices=drawn)
        return fit_learner(tree, data.rows_of_X(rows), codes, weights), sampler

    def _probabilities(self, X: Table) -> Array:
        def of_all(rows: Any) -> Array:
            of_tree = partial(
                probabilities, X=as_trees_read(rows), labels=np.arange(self.n_classes_)
            )
            return total(self._in_parallel(of_tree, self.estimators_, rows))

        return where_readable(self.estimator_, of_all, X) / len(self.estimators_)

    def _score_out_of_bag(self, data: Training) -> None:
        codes, n_rows = np.arange(self.n_classes_), len(data.codes)
        pairs = list(zip(self.estimators_, self.estimators_samples_, strict=True))
        if max(rows.max() for _, rows in pairs) >= n_rows:
            raise ValueError("oob_score needs the rows of the first fit. Set warm_start=False.")
        with on_device(device_of_rows(data.X)):
            X = as_trees_read(readable(self.estimator_, data.X))

        def of_tree(pair: tuple[Any, Array]) -> Array:
            tree, rows = pair
            table = to_host(probabilities(tree, X, codes))
            table[rows[self._bootstrap_of(data, tree, rows) > 0]] = 0.0
            return table

        votes = total(self._in_parallel(of_tree, pairs, X))
        scored = scored_rows(votes)
        self.oob_decision_function_ = votes / np.where(scored, votes.sum(axis=1), 1.0)[:, None]
        score = self.oob_score if callable(self.oob_score) else accuracy_score
        true, predicted = self.classes_[data.codes], self.classes_[votes.argmax(axis=1)]
        self.oob_score_ = score(true[scored], predicted[scored]) if scored.any() else np.nan

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = False
        return tags
