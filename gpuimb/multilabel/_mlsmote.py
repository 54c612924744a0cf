"""Multi-label SMOTE."""

from typing import ClassVar

import numpy as np
from sklearn.utils import check_random_state

from gpuimb._core import rules
from gpuimb._core.recipe import Block, Recipe
from gpuimb._core.text import listed
from gpuimb._core.types import Seed
from gpuimb.extend import LabelSetData, Take, Voted
from gpuimb.multilabel._base import BaseMultilabelSampler


class MLSMOTE(BaseMultilabelSampler):
    """Make rows between neighbours that share a rare label (Charte et al., 2015).

    A label is rare when its imbalance ratio is above the mean: see `imbalance_ratios`. For each
    rare label, every input row that bears it is the source of one new row, at a random point on the
    line to one of its nearest rows among those. The source and all those neighbours vote on the new
    row's labels. The new rows follow the input rows, label by label.

    Parameters
    ----------
    k_neighbors : int, default=5
        How many nearest rows a source has to choose a partner from, and to vote with.
    label_rule : {"ranking", "union", "intersection"}, default="ranking"
        A new row gets the labels that more than half of the voters bear, that any of them bears,
        or that all of them bear.
    scarce_labels : {"raise", "allow"}, default="raise"
        What to do about a rare label with `k_neighbors` rows or fewer. "allow" uses the neighbours
        that there are, copies a label's only row, and ignores a label that no row bears.
    metric : {"euclidean", "cosine"}, default="euclidean"
        How nearness is measured. "cosine" goes by direction alone, which suits text and embeddings.
    random_state : int, RandomState or None, default=None
        Fixes the random draws. An int gives the same rows on every call and every back end.

    Attributes
    ----------
    imbalance_ratios_ : ndarray of shape (n_labels,)
        For each label of the input, the commonest label's count over its own.
    sampling_strategy_ : dict
        From each rare label, by column name or number, to how many input rows bear it.
    n_features_in_ : int
        The number of columns in X.
    feature_names_in_ : ndarray
        Their names. Set when X is a frame whose column names are all text.

    Examples
    --------
    >>> X = [[0.0], [1.0], [2.0], [3.0], [8.0], [9.0]]
    >>> y = [[1, 0], [1, 0], [1, 0], [1, 0], [1, 1], [0, 1]]
    >>> X_new, y_new = MLSMOTE(k_neighbors=1, random_state=0).fit_resample(X, y)
    >>> X_new[6:], y_new[6:]
    ([[8.54...], [8.28...]], [[0, 1], [0, 1]])
    """

    _rules: ClassVar = {
        "k_neighbors": rules.integer(),
        "label_rule": rules.one_of("ranking", "union", "intersection"),
        "metric": rules.METRIC,
    }

    def __init__(
        self,
        k_neighbors: int = 5,
        *,
        label_rule: str = "ranking",
        scarce_labels: str = "raise",
        metric: str = "euclidean",
        random_state: Seed = None,
    ) -> None:
        self.k_neighbors = k_neighbors
        self.label_rule = label_rule
        self.scarce_labels = scarce_labels
        self.metric = metric
        self.random_state = random_state

    def _resample(self, data: LabelSetData, rare: list[int]) -> Recipe:
        scarce = [label for label in rare if data.sizes[label] <= self.k_neighbors]
        if scarce and self.scarce_labels == "raise":
            names = [f"{data.name(label)} has {data.sizes[label]}" for label in scarce]
            raise ValueError(
                f"MLSMOTE: k_neighbors={self.k_neighbors} needs {self.k_neighbors + 1} rows of "
                f"each rare label, but {listed(names)}. Lower k_neighbors, or set "
                "scarce_labels='allow'."
            )
        rng = check_random_state(self.random_state)
        return data.recipe(Take(slice(0, len(data))), *(self._grow(data, j, rng) for j in rare))

    def _grow(self, data: LabelSetData, label: int, rng: np.random.RandomState) -> Block:
        xp, sources = data.xp, data.rows_of(label)
        n, k = len(sources), min(int(self.k_neighbors), len(sources) - 1)
        if not k:
            return Take(sources)
        neighbours = data.search.nearest(sources, sources, k).rows
        slot, gap = xp.asarray(rng.randint(0, k, n)), xp.asarray(rng.random_sample(n))
        quorum = {"ranking": (k + 1) // 2 + 1, "union": 1, "intersection": k + 1}[self.label_rule]
        voters = xp.concatenate([sources[:, None], neighbours], axis=1)
        partners = neighbours[xp.arange(n), slot]
        return Voted(sources, partners, gap, data.features.commonest(neighbours), voters, quorum)
