"""Bagging, with each bag resampled."""

from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.metaestimators import available_if
from sklearn.utils.random import sample_without_replacement
from sklearn.utils.validation import check_is_fitted

from gpuimb._core import rules
from gpuimb._core.arrays import Array, on_device, to_host
from gpuimb._core.tags import tags_of
from gpuimb._core.types import Estimator, PerRow, Seed, Strategy, Table
from gpuimb._core.warn import warn
from gpuimb._interop.answers import blocks, device_of_rows, probabilities, readable
from gpuimb._interop.fitting import weight_keyword
from gpuimb._interop.in_codes import in_codes
from gpuimb._interop.placement import host_array, placed_for
from gpuimb._interop.samplers import resample, restores_shares
from gpuimb._sampling.strategy import UNTARGETED
from gpuimb.ensemble._base import (
    COUNT_OR_SHARE,
    LEARNER,
    Training,
    draw,
    mean_importances,
    rows_by_class,
    scored_rows,
    share_of,
    strategy_in_codes,
)
from gpuimb.ensemble._boosted_stumps import fit_member
from gpuimb.ensemble._independent import IndependentMembers, seeded_member, with_columns
from gpuimb.ensemble._streamed import Drawn
from gpuimb.under_sampling import RandomUnderSampler

_MOST_ATTEMPTS = 100


class _Draw(NamedTuple):
    n_from: int
    n: int
    replace: bool

    def made_by(self, rng: np.random.RandomState) -> Array:
        if self.replace:
            return rng.randint(0, self.n_from, self.n)
        return sample_without_replacement(self.n_from, self.n, random_state=rng)


class _Bag(NamedTuple):
    """Enough to draw a member's columns and rows again, which spares keeping the rows."""

    seed: int
    columns: _Draw
    rows: _Draw
    attempt: int = 0

    def drawn(self) -> tuple[Array, Array]:
        rng = np.random.RandomState([self.seed, self.attempt] if self.attempt else self.seed)
        return self.columns.made_by(rng), self.rows.made_by(rng)


class BalancedBaggingClassifier(IndependentMembers):
    """Bagging in which each bag is resampled before its member is fitted.

    A bag is a random draw from all rows, whatever their class. One that holds only one class is
    drawn again. The answer is the mean of the members' probabilities.

    Parameters
    ----------
    estimator : classifier or None
        The learner that each member clones. None is a decision tree.
    n_estimators : int
        The number of bags, and so of members.
    max_samples : int, float or None
        The size of a bag before it is resampled: a count, or a share of X's rows. None is all.
    max_features : int or float
        The number of columns that each member reads: a count, or a share of X's columns.
    bootstrap : bool
        Whether a bag may hold the same row more than once.
    bootstrap_features : bool
        Whether a member may get the same column more than once.
    oob_score : bool
        Score each row by the members that never saw it ("out of bag"). It needs `bootstrap`, and
        cannot go with `warm_start`.
    warm_start : bool
        Keep the members already fitted, and add more up to `n_estimators`.
    sampling_strategy : str, float, dict or callable
        Which classes each draw cuts down, and to what size. A name cuts the classes that it covers
        to the size of the smallest: "majority", "not minority" (also called "auto"),
        "not majority" or "all". A float, for two classes, is the minority's size over the
        majority's after the draw. A dict maps a label to its number of rows, and a callable takes y
        and returns such a dict. It replaces the strategy of `sampler`, so with an over-sampler it
        says which classes to grow. Only an ImportanceUnderSampler keeps its own under "auto".
    replacement : bool
        Whether the default sampler may pick the same row of a bag more than once.
    n_jobs : int or None
        The number of threads that fit and query the members. -1 is every core. None is the
        configured `n_threads` for trees on large data, and otherwise 1.
    random_state : int, RandomState or None
        Seeds the draws and the members. An int gives the same model every time.
    verbose : int
        Above 0, print progress as members finish.
    sampler : sampler or None
        What resamples each bag. None is a RandomUnderSampler. Any other kind needs a copy of each
        bag while it runs.

    Attributes
    ----------
    estimators_ : list of Pipeline
        The fitted members, each with the steps "sampler" and "classifier". They predict positions
        in `classes_`, not the labels themselves.
    estimator_ : Pipeline
        The unfitted member that the others are cloned from.
    estimators_features_ : list of ndarray
        The positions of the columns that each member reads.
    sampler_ : sampler
        The unfitted sampler that each member clones.
    oob_score_ : float
        With `oob_score`, the accuracy of the out-of-bag votes, over the rows that got any.
    oob_decision_function_ : ndarray
        With `oob_score`, each row's out-of-bag probabilities, or NaN if every member saw it.
    classes_ : ndarray
        The labels, sorted.
    n_classes_ : int
        The number of classes.
    n_features_in_ : int
        The number of columns in X.
    feature_names_in_ : ndarray
        The columns' names. Set when X is a frame whose column names are all text.

    >>> X, y = [[0], [1], [2], [3], [4], [8], [9]], [0, 0, 0, 0, 0, 1, 1]
    >>> BalancedBaggingClassifier(random_state=0).fit(X, y).predict([[1], [9]])
    array([0, 1])
    """

    _rules: ClassVar = {
        "estimator": LEARNER,
        "max_samples": COUNT_OR_SHARE | rules.NONE,
        "max_features": COUNT_OR_SHARE,
        "bootstrap": rules.BOOLEAN,
        "bootstrap_features": rules.BOOLEAN,
        "oob_score": rules.BOOLEAN,
        "sampler": rules.having("fit_resample") | rules.NONE,
    }

    def __init__(
        self,
        estimator: Estimator = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = 1.0,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: bool = False,
        warm_start: bool = False,
        sampling_strategy: Strategy = "auto",
        replacement: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        sampler: Estimator = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.max_features = max_features
        self.bootstrap = bootstrap
        self.bootstrap_features = bootstrap_features
        self.oob_score = oob_score
        self.warm_start = warm_start
        self.sampling_strategy = sampling_strategy
        self.replacement = replacement
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.sampler = sampler

    def fit(self, X: Table, y: PerRow, sample_weight: PerRow = None) -> Self:
        """Fit a member on each resampled bag, with the weights of its rows."""
        data = self._read_training(X, y, sample_weight)
        columns, rows = self._draws(len(data.codes))
        n_kept = self._n_members_kept()
        self.sampler_ = self._sampler(data.codes)
        if self.oob_score:
            data.require_memory("oob_score=True", "asks every member about nearly every row")
        if type(self.sampler_) is not RandomUnderSampler:
            data.require_memory("A sampler other than RandomUnderSampler", "reads its whole bag")
        self.estimator_ = self._template(self.sampler_, self.classes_)
        bags = [_Bag(seed, columns, rows) for seed in self._seeds()[n_kept:]]
        new = self._fitted_apart(data, bags, self._drawn, self._fitted)
        if not n_kept:
            self.estimators_, self.estimators_features_ = [], []
            self._bags: list[_Bag] = []
        for member, features, bag in new:
            self.estimators_.append(member)
            self.estimators_features_.append(features)
            self._bags.append(bag)
        for stale in ("oob_score_", "oob_decision_function_"):
            self.__dict__.pop(stale, None)
        if self.oob_score:
            self._score_out_of_bag(data)
        return self

    @property
    def estimators_samples_(self) -> list[Array]:
        """The numbers of the rows in each member's bag, before it was resampled."""
        return [bag.drawn()[1] for bag in self._bags]

    @property
    def feature_importances_(self) -> Array:
        """The mean of the members' importances, if they have them: one value for each column."""
        check_is_fitted(self)
        learners = [member[-1] for member in self]
        return mean_importances(learners, self.n_features_in_, self.estimators_features_)

    @available_if(lambda self: hasattr(self._learner(), "decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Table) -> Array:
        """The members' mean decision function."""
        return self._answer(self._mean_decision, X)

    def _learner(self) -> Any:
        return DecisionTreeClassifier() if self.estimator is None else self.estimator

    def _draws(self, n_rows: int) -> tuple[_Draw, _Draw]:
        width = self.n_features_in_
        columns = _Draw(width, share_of(self.max_features, width), self.bootstrap_features)
        rows = _Draw(n_rows, share_of(self.max_samples, n_rows), self.bootstrap)
        if columns.n > width:
            raise ValueError(f"max_features={columns.n}, but X has {width} columns. Lower it.")
        if self.bootstrap_features and self._keeps_frames:
            raise ValueError(
                "The members need X as a frame, which cannot hold a column twice. Set "
                "bootstrap_features=False."
            )
        if rows.n > n_rows and not self.bootstrap:
            raise ValueError(
                f"max_samples={rows.n:,}, but X has {n_rows:,} rows. Lower it, or bootstrap."
            )
        if self.oob_score and (self.warm_start or not self.bootstrap):
            raise ValueError("oob_score=True needs bootstrap=True and warm_start=False. Set them.")
        return columns, rows

    def _sampler(self, codes: Array) -> Any:
        default = RandomUnderSampler(replacement=self.replacement)
        sampler = clone(default if self.sampler is None else self.sampler)
        kind = tags_of(sampler).action
        names = [name for name in sampler.get_params() if name.endswith("sampling_strategy")]
        if is_weighted := restores_shares(sampler):
            weight_keyword(self._learner())
        if kind in UNTARGETED or not names or (is_weighted and self.sampling_strategy == "auto"):
            return in_codes(sampler, self.classes_)
        name = min(names, key=len)  # a TableSampler's is that of the sampler inside it
        if (own := sampler.get_params()[name]) not in ("auto", self.sampling_strategy):
            warn(
                f"The classifier's sampling_strategy={self.sampling_strategy!r} replaces "
                f"its sampler's {own!r}. Set the one you want on the classifier."
            )
        strategy = strategy_in_codes(self.sampling_strategy, self.classes_, codes, kind)
        sampler = in_codes(sampler.set_params(**{name: "auto"}), self.classes_)
        return sampler.set_params(**{name: strategy})

    def _drawn(self, data: Training, bag: _Bag) -> Drawn:
        for attempt in range(_MOST_ATTEMPTS):
            bag = bag._replace(attempt=attempt)
            features, rows = bag.drawn()
            codes = data.codes[rows]
            if codes.min() < codes.max():
                break
        else:
            raise ValueError(
                f"{_MOST_ATTEMPTS} bags of {len(rows):,} rows each held only one class. Raise "
                "max_samples."
            )
        member = seeded_member(self.estimator_, bag.seed)
        if type(member[0]) is RandomUnderSampler:  # which needs no rows to draw
            rows = rows[draw(member[0], codes, rows_by_class(codes), len(features))]
        return (member, features, bag), rows

    def _fitted(self, data: Training, pair: Drawn) -> tuple[Any, Array, _Bag]:
        (member, features, bag), rows = pair
        sampler, learner = member
        X, y = with_columns(data.rows_of_X(rows), features), data.codes[rows]
        values = {} if data.weights is None else {"sample_weight": data.weights[rows]}
        if type(sampler) is not RandomUnderSampler:
            X, y, values = resample(sampler, placed_for(sampler, X), y, values, "sample_weight")
        learner = fit_member(learner, X, host_array(y), values.get("sample_weight"))
        member.steps[-1] = member.steps[-1][0], learner
        return member, features, bag

    def _score_out_of_bag(self, data: Training) -> None:
        codes, votes = np.arange(self.n_classes_), np.zeros((len(data.codes), self.n_classes_))
        for member, bag in zip(self, self._bags, strict=True):
            features, rows = bag.drawn()
            if type(member[0]) is RandomUnderSampler:  # any other has read the rows that it drops
                rows = rows[member[0].sample_indices_]
            left_out = np.flatnonzero(np.bincount(rows, minlength=len(votes)) == 0)
            for block in blocks(len(left_out), self.n_features_in_):
                with on_device(device_of_rows(data.X)):
                    X = readable(
                        member[-1], with_columns(data.rows_of_X(left_out[block]), features)
                    )
                    votes[left_out[block]] += to_host(probabilities(member[-1], X, codes))
        scored, totals = scored_rows(votes), votes.sum(axis=1, keepdims=True)
        self.oob_decision_function_ = votes / np.where(totals == 0, np.nan, totals)
        is_right = (votes.argmax(axis=1) == data.codes)[scored]
        self.oob_score_ = float(is_right.mean()) if scored.any() else np.nan
