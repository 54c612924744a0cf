"""The self-paced ensemble."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from gpuimb._core import rules
from gpuimb._core.arrays import Array, move, namespace, on_device, to_host
from gpuimb._core.types import Estimator, PerRow, Seed, Table
from gpuimb._interop import answers
from gpuimb._interop.estimators import seed_estimator
from gpuimb._interop.in_codes import in_codes
from gpuimb.ensemble._base import LEARNER, BaseEnsemble, HasMembers, Training, mean_importances
from gpuimb.ensemble._boosted_stumps import fit_member


def _quotas(weights: Array, sizes: Array, n: int) -> Array:
    """n rows shared in proportion to the weights. What a bin cannot supply goes to the others."""
    is_full = sizes == 0
    while True:
        open_weights = np.where(is_full, 0.0, weights)
        shares = (n - sizes[is_full].sum()) * open_weights / open_weights.sum()
        if not (overdrawn := shares > sizes).any():
            break
        is_full |= overdrawn
    shares = np.where(is_full, sizes, shares)
    quotas = shares.astype(np.int64)
    quotas[np.argsort(quotas - shares, kind="stable")[: n - quotas.sum()]] += 1
    return quotas


def _paced_draw(
    hardness: Array, n: int, n_bins: int, alpha: float, rng: np.random.RandomState
) -> Array:
    """The positions of n of a class's rows, which are more than n."""
    low, width = hardness.min(), np.ptp(hardness) or 1.0
    bins = np.minimum(((hardness - low) / width * n_bins).astype(np.int64), n_bins - 1)
    sizes = np.bincount(bins, minlength=n_bins)
    means = np.bincount(bins, hardness, n_bins) / np.maximum(sizes, 1)
    quotas = _quotas(1 / (means + alpha), sizes, n)
    # A Generator draws a few of many rows without shuffling them all.
    draws = np.random.default_rng(rng.randint(2**31 - 1))
    return np.concatenate(
        [draws.choice(np.flatnonzero(bins == b), quotas[b], False) for b in np.flatnonzero(quotas)]
    )


class SelfPacedEnsembleClassifier(HasMembers, BaseEnsemble):
    """Fit on balanced subsets that move from easy rows to hard ones (Liu et al., 2020).

    The first member sees a random balanced draw. After that, a row's hardness is 1 less the mean
    probability that the members so far give to its class. Each class larger than the smallest is
    cut into bins of equal width in hardness, and a bin supplies rows in proportion to
    1 / (its mean hardness + alpha). For member i of n, counted from 0, alpha is tan(pi i / 2n).
    So early members see mostly easy rows, and late ones see every bin alike. The answer is the
    mean of the members' probabilities.

    Parameters
    ----------
    n_estimators : int
        The number of members.
    estimator : classifier or None
        The learner that each member clones. None is a decision tree that tries the square root of
        the number of columns at each split. One without `predict_proba` casts a vote.
    n_bins : int
        The number of bins between a class's least and greatest hardness. A bin with too few rows
        gives them all, and the other bins make up the rest.
    n_jobs : int or None
        The number of threads that score rows, since members are fitted one after another. -1 is
        every core. None is the configured `n_threads` for trees on large data, and otherwise 1.
    random_state : int, RandomState or None
        Seeds the draws and the members. An int gives the same model every time.

    Attributes
    ----------
    estimators_ : list of classifiers
        The fitted members. They predict positions in `classes_`, not the labels themselves.
    subsets_ : list of ndarray
        The numbers of the rows that each member was fitted on.
    classes_ : ndarray
        The labels, sorted.
    n_classes_ : int
        The number of classes.
    n_features_in_ : int
        The number of columns in X.
    feature_names_in_ : ndarray
        The columns' names. Set when X is a frame whose column names are all text.

    >>> X, y = [[0], [1], [2], [3], [8], [9]], [0, 0, 0, 0, 1, 1]
    >>> model = SelfPacedEnsembleClassifier(3, random_state=0).fit(X, y)
    >>> model.predict([[1], [8]]), [len(rows) for rows in model.subsets_]
    (array([0, 1]), [4, 4, 4])
    """

    _rules: ClassVar = {"estimator": LEARNER, "n_bins": rules.integer(1, 10**6)}

    def __init__(
        self,
        n_estimators: int = 50,
        estimator: Estimator = None,
        *,
        n_bins: int = 5,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.estimator = estimator
        self.n_bins = n_bins
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Table, y: PerRow, sample_weight: PerRow = None) -> Self:
        """Fit the members in turn. Weights go to the learners, and do not affect the draws."""
        data = self._read_training(X, y, sample_weight)
        with on_device(answers.device_of_rows(data.X)):
            self._fit_members(data.read_as(partial(answers.as_read_by, self._learner())))
        return self

    @property
    def feature_importances_(self) -> Array:
        """The mean of the members' importances, if they have them: one value for each column."""
        check_is_fitted(self)
        return mean_importances(self.estimators_, self.n_features_in_)

    def _learner(self) -> Any:
        default = DecisionTreeClassifier(max_features="sqrt")
        return default if self.estimator is None else self.estimator

    def _fit_members(self, data: Training) -> None:
        rng, n = check_random_state(self.random_state), self.n_estimators
        size = min(map(len, data.by_class))
        errors = np.zeros(len(data.codes))  # summed over the members so far
        members, subsets = [], []
        for i in range(n):
            # With no member yet, all of a class is in one bin, and any alpha draws at random.
            hardness, alpha = errors / max(i, 1), np.tan(np.pi * max(i, 1) / (2 * n))
            drawn = [
                rows[_paced_draw(hardness[rows], size, self.n_bins, alpha, rng)]
                if len(rows) > size
                else rows
                for rows in data.by_class
            ]
            rows = np.concatenate(drawn)
            member = seed_estimator(in_codes(self._learner(), self.classes_), rng)
            member = fit_member(
                member, data.rows_of_X(rows), data.codes[rows], data.weights_of(rows)
            )
            members.append(member)
            subsets.append(rows)
            if i < n - 1:
                errors += self._errors(member, data)
        self.estimators_, self.subsets_ = members, subsets

    def _errors(self, member: Any, data: Training) -> Array:
        table_of = partial(answers.probabilities, member, labels=np.arange(self.n_classes_))
        if data.is_streamed:
            return np.maximum(1 - data.answers(table_of)[np.arange(len(data.codes)), data.codes], 0)

        def of_block(block: slice) -> Array:
            table = table_of(data.X[block])
            own = move(data.codes[block], answers.device_of_rows(table))
            return 1 - to_host(table[namespace(table).arange(len(own)), own])

        blocks = answers.blocks(len(data.codes), 8 * self.n_features_in_)  # enough to share out
        return np.maximum(np.concatenate(list(self._in_parallel(of_block, blocks, data.X))), 0)

    def _probabilities(self, X: Table) -> Array:
        first, codes = self.estimators_[0], np.arange(self.n_classes_)

        def of_all(rows: Any) -> Array:
            rows = answers.as_trees_read(rows) if answers.is_tree(first) else rows
            of_member = partial(answers.probabilities, X=rows, labels=codes)
            return answers.total(self._in_parallel(of_member, self.estimators_, rows))

        return answers.where_readable(first, of_all, X) / len(self)
