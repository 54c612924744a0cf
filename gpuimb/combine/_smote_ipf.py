"""SMOTE with an iterative partitioning filter."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_random_state
from sklearn.utils.parallel import Parallel, delayed

from gpuimb._core import rules
from gpuimb._core.arrays import Array, to_host
from gpuimb._core.recipe import Recipe
from gpuimb._core.types import Estimator, PerRow, Seed, Strategy, Table
from gpuimb.combine._base import BaseCombined, has_plan
from gpuimb.extend import Data, recipe_of
from gpuimb.over_sampling import RandomOverSampler


class SMOTEIPF(BaseCombined):
    """SMOTE, then drop the rows that a panel of trees gets wrong (Sáez et al., 2015).

    The rows, old and new, are split into parts, and one tree is fitted on each. The rows that the
    trees get wrong are dropped, and that is repeated until few are. No class ends smaller than it
    began, but for the largest, which may shrink to the size of the next.

    Resampling before a split or a search leaks test rows into training. Use a pipeline:
    `gpuimb.pipeline.make_pipeline(SMOTEIPF(), classifier)`.

    Parameters
    ----------
    smote : over-sampler or None
        The first step. None is SMOTE, with this sampler's strategy, seed and metric.
    estimator : classifier or None
        What is fitted on each part. None is a decision tree.
    n_folds : int
        The number of parts.
    voting : "majority" or "consensus"
        Whether a row goes when more than half of the trees get it wrong, or when all do. A full
        tree learns its own part by heart, so "consensus" needs an `estimator` of limited depth.
    patience : int
        How many rounds in a row must each drop few rows.
    tolerance : float
        Few is under this share of the rows.
    metric : "euclidean" or "cosine"
        How nearness is measured: by straight-line distance, or by the angle between two rows.
    sampling_strategy : str, float, dict or callable
        Which classes grow, and to what size. "auto" grows every class to the size of the largest. A
        float in (0, 1] raises each to at least that share of it. A dict maps a label to the size
        wanted, and a function of y returns such a dict.
    random_state : int, RandomState or None
        The seed. The same int gives the same rows on every back end.

    Attributes
    ----------
    smote_ : sampler
        The fitted first step.
    n_iter_ : int
        How many rounds were made.

    >>> X, y = [[x] for x in [*range(40), *range(100, 110)]], [0] * 40 + [1] * 10
    >>> len(SMOTEIPF(random_state=0).fit_resample(X, y)[1])
    80
    """

    _rules: ClassVar = {
        "estimator": rules.having("fit", "predict") | rules.NONE,
        "n_folds": rules.integer(2, 1000),
        "voting": rules.one_of("majority", "consensus"),
        "patience": rules.integer(),
        "tolerance": rules.number(0, 1, above=True),
    }

    def __init__(
        self,
        smote: Estimator = None,
        estimator: Estimator = None,
        n_folds: int = 9,
        voting: str = "majority",
        patience: int = 3,
        tolerance: float = 0.01,
        *,
        metric: str = "euclidean",
        sampling_strategy: Strategy = "auto",
        random_state: Seed = None,
    ) -> None:
        super().__init__(sampling_strategy)
        self.smote = smote
        self.estimator = estimator
        self.n_folds = n_folds
        self.voting = voting
        self.patience = patience
        self.tolerance = tolerance
        self.metric = metric
        self.random_state = random_state

    def choose(self, data: Data, targets: dict[int, int]) -> Recipe:
        grown = recipe_of(self.smote_, data, targets)
        return grown.select(
            self._rows_kept(data.resampled(grown), self.__dict__.pop("_sizes", data.sizes))
        )

    def _rows_kept(self, data: Data, sizes: list[int]) -> Array:
        least = np.minimum(sizes, sorted(sizes)[-2])
        rng, codes, models = check_random_state(self.random_state), to_host(data.codes), data.models
        learner = DecisionTreeClassifier() if self.estimator is None else self.estimator
        kept, n_quiet, self.n_iter_ = np.arange(len(data)), 0, 0
        while n_quiet < self.patience and len(kept) >= self.n_folds:
            dealt = rng.permutation(kept)
            dealt = dealt[np.argsort(codes[dealt], kind="stable")]  # so each part has every class
            parts = [np.sort(dealt[first :: self.n_folds]) for first in range(self.n_folds)]
            panel = Parallel(models.n_threads(learner), require="sharedmem")(
                [delayed(models.fit)(models.clone(learner, rng), part) for part in parts]
            )
            n_wrong = to_host((models.predict(panel) != data.codes[:, None]).sum(axis=1))[kept]
            stays = (
                2 * n_wrong <= self.n_folds if self.voting == "majority" else n_wrong < self.n_folds
            )
            for code in np.flatnonzero(
                np.bincount(codes[kept[stays]], minlength=len(least)) < least
            ):
                own = np.flatnonzero(codes[kept] == code)
                stays[own[np.argsort(n_wrong[own], kind="stable")[: least[code]]]] = True
            n_quiet = n_quiet + 1 if 1 - stays.mean() < self.tolerance else 0
            kept, self.n_iter_ = kept[stays], self.n_iter_ + 1
        return data.xp.asarray(kept)

    def _fit_resample(self, X: Table, y: PerRow) -> Any:
        """Resample on whole arrays, which is needed if the first step has code of its own."""
        filtering = clone(self).set_params(smote=RandomOverSampler(sampling_strategy={}))
        filtering._sizes = np.unique(to_host(y), return_counts=True)[1].tolist()
        return filtering.fit_resample(*self.smote_.fit_resample(X, y))

    def _makes_plans(self) -> bool:
        return type(self)._fit_resample is SMOTEIPF._fit_resample and has_plan(self.smote)

    def _pairs(self, sizes: list[int], targets: dict[int, int]) -> float:
        return sum(float(sizes[code]) ** 2 for code in targets)
