"""Under-sampling by k-means."""

from typing import ClassVar

import numpy as np
import sklearn.cluster  # noqa: F401 (the default model loads now, and not during a call)
from sklearn.base import clone

from gpuimb._core import rules
from gpuimb._core.arrays import Array, cast
from gpuimb._core.recipe import Block, Recipe
from gpuimb._core.types import Estimator, Seed, Strategy
from gpuimb.extend import Data, Take, Values, trusted
from gpuimb.under_sampling.base import BaseUnderSampler


class ClusterCentroids(BaseUnderSampler):
    """Replace a class by the centres of as many clusters as it is to have rows.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable
        Which classes shrink, and to what size. "auto" (or "not minority"), "majority", "not
        majority" and "all" name classes, which shrink to the size of the smallest. A float in (0,
        1] cuts each class to at most the size of the smallest divided by it. A dict maps a label to
        the size wanted, and a function of y returns such a dict.
    random_state : int, RandomState or None
        The seed. The same int gives the same rows on every back end.
    estimator : clusterer with `n_clusters` and `cluster_centers_`, or None
        None is scikit-learn's KMeans, which past 20,000 rows gpuimb fits itself, from the same
        random draws. On a GPU it is cuML's, if that is installed.
    voting : "auto", "soft" or "hard"
        "soft" keeps the centres themselves, and "hard" the row nearest to each. "auto" is "hard"
        for sparse input and for tables with categories, missing values or passthrough columns.

    Attributes
    ----------
    estimator_ : estimator
        The model, or the template that each fold clones.
    voting_ : str
        "soft" or "hard", as it turned out.

    >>> ClusterCentroids(random_state=0).fit_resample([[0.0], [1.0], [9.0]], [0, 0, 1])
    ([[0.5], [9.0]], [0, 1])
    """

    _rules: ClassVar = {
        "estimator": rules.having("fit", "predict") | rules.NONE,
        "voting": rules.one_of("auto", "hard", "soft"),
    }

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "auto",
        random_state: Seed = None,
        estimator: Estimator = None,
        voting: str = "auto",
    ) -> None:
        super().__init__(sampling_strategy)
        self.random_state = random_state
        self.estimator = estimator
        self.voting = voting

    @trusted
    def choose(self, data: Data, targets: dict[int, int]) -> Recipe:
        features = data.features
        if self.voting == "soft" and features.needs_source:
            raise ValueError(
                "A centroid has no categories, and no missing or passthrough values. Use "
                "voting='hard'."
            )
        real_rows = features.needs_source or features.is_sparse
        self.voting_ = ("hard" if real_rows else "soft") if self.voting == "auto" else self.voting
        if self.estimator is None:
            kmeans = data.models.default("kmeans", n_clusters=8, random_state=self.random_state)
        else:
            kmeans = clone(self.estimator)
        if "n_clusters" not in kmeans.get_params():
            raise ValueError(
                f"{type(kmeans).__name__} has no n_clusters. Give a clusterer such as KMeans."
            )
        self.estimator_ = kmeans
        blocks = [
            self._centroids(data, kmeans, data.rows_of(code), targets[code])
            if code in targets
            else Take(data.rows_of(code))
            for code in data.present
        ]
        return data.recipe(*blocks)

    def _centroids(self, data: Data, kmeans: Estimator, rows: Array, n: int) -> Block:
        if not n:
            return Take(rows[:0])
        models = data.models
        fit = models._fit_default if self.estimator is None else models.fit
        fit(kmeans.set_params(n_clusters=n), rows)
        if not hasattr(kmeans, "cluster_centers_"):
            raise RuntimeError(
                f"{type(kmeans).__name__} has no cluster_centers_ after fitting. Give a clusterer "
                "such as KMeans."
            )
        if self.estimator is None:
            self.estimator_ = models.portable(kmeans, "cluster_centers_", "labels_")
        centres = models.attribute(kmeans, "cluster_centers_")
        if self.voting_ == "hard":
            return Take(models.nearest_to(centres, rows))
        centres = cast(centres, np.float64) * data.xp.asarray(data.features.units)
        return Values(rows[data.xp.zeros(n, np.int64)], centres, has_source=False)
