"""Under-sampling by instance hardness."""

from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import sklearn.ensemble  # noqa: F401 (the default model loads now, and not during a call)
from joblib import parallel_config
from numpy.random import RandomState
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold
from sklearn.utils import check_random_state
from sklearn.utils.parallel import Parallel, delayed

from gpuimb._core import rules
from gpuimb._core.arrays import Array, to_host
from gpuimb._core.recipe import Recipe
from gpuimb._core.tags import TagsOfSampler
from gpuimb._core.types import Estimator, Seed, Strategy
from gpuimb.extend import Data, trusted
from gpuimb.under_sampling.base import BaseUnderSampler


class InstanceHardnessThreshold(BaseUnderSampler):
    """Keep the rows that a cross-validated classifier is surest of (Smith et al., 2014).

    All rows tied at the threshold stay, so a class can end well over its target.

    Parameters
    ----------
    estimator : classifier with `predict_proba`, or None
        The classifier that judges the rows. None is a random forest: scikit-learn's, or cuML's on a
        GPU where it is installed.
    sampling_strategy : str, float, dict or callable
        Which classes shrink, and to what size. "auto" (or "not minority"), "majority", "not
        majority" and "all" name classes, which shrink to the size of the smallest. A float in (0,
        1] cuts each class to at most the size of the smallest divided by it. A dict maps a label to
        the size wanted, and a function of y returns such a dict.
    random_state : int, RandomState or None
        The seed. The same int gives the same rows on every back end.
    cv : int or splitter
        The number of stratified folds, or a scikit-learn splitter. Each row is judged by a model
        that did not see it.
    n_jobs : int or None
        How many CPU threads to use. None follows the `n_threads` setting, which is every core by
        default.

    Attributes
    ----------
    sample_indices_ : ndarray
        The input row that each output row is.
    estimator_ : estimator
        The model, or the template that each fold clones.

    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = [[0], [1], [2], [7], [8], [9]], [0, 0, 0, 0, 1, 1]
    >>> sampler = InstanceHardnessThreshold(estimator=LogisticRegression(), cv=2, random_state=0)
    >>> sampler.fit_resample(X, y)[1]
    [0, 0, 1, 1]
    """

    _rules: ClassVar = {
        "estimator": rules.having("fit", "predict_proba") | rules.NONE,
        "cv": rules.integer(2) | rules.having("split"),
    }

    def __init__(
        self,
        *,
        estimator: Estimator = None,
        sampling_strategy: Strategy = "auto",
        random_state: Seed = None,
        cv: Any = 5,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(sampling_strategy)
        self.estimator = estimator
        self.random_state = random_state
        self.cv = cv
        self.n_jobs = n_jobs

    def _own_class_probability(self, data: Data, model: Estimator, rng: RandomState) -> Array:
        models, codes = data.models, to_host(data.codes)
        splitter = self.cv
        if isinstance(splitter, Integral):
            splitter = StratifiedKFold(splitter, shuffle=True, random_state=rng)
        probability = np.zeros(len(data))

        n_threads = models.n_threads(model)
        # A forest's many trees share out among threads more evenly than a few folds do.
        for_trees, for_folds = (n_threads, 1) if self.estimator is None else (1, n_threads)

        def score(fold: Any, train: Array, test: Array) -> None:
            with parallel_config("threading", n_jobs=for_trees):
                models.fit(fold, train)
            table = to_host(models.predict_proba(fold, test))
            for column, code in enumerate(np.unique(codes[train])):
                probability[test[codes[test] == code]] = table[codes[test] == code, column]

        Parallel(for_folds, require="sharedmem")(
            delayed(score)(clone(model), train, test)
            for train, test in splitter.split(codes, codes)
        )
        return probability

    @trusted
    def choose(self, data: Data, targets: dict[int, int]) -> Recipe:
        rng = check_random_state(self.random_state)
        if self.estimator is None:
            model = data.models.default("forest", n_estimators=100, random_state=self.random_state)
            self.estimator_ = data.models.portable(model)
        else:
            self.estimator_ = model = data.models.clone(self.estimator, rng)
        probability = self._own_class_probability(data, model, rng)

        def surest(code: int, rows: Array) -> Array:
            own = probability[to_host(rows)]
            threshold = np.percentile(own, (1.0 - targets[code] / len(rows)) * 100.0)
            return rows[data.xp.asarray(own >= threshold)]

        return data.keeping(targets, surest)

    def __sklearn_tags__(self) -> TagsOfSampler:
        tags = super().__sklearn_tags__()
        tags.sampler_tags.sample_indices = True
        tags.sampler_tags.may_miss = (
            "Rows tied at the threshold all stay. Use an estimator with finer probabilities."
        )
        return tags
