"""The neighbourhood cleaning rule."""

from numbers import Integral
from typing import Any, ClassVar

from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from gpuimb._core import rules
from gpuimb._core.arrays import Array
from gpuimb._core.recipe import Recipe
from gpuimb._core.tags import TagsOfSampler
from gpuimb._core.types import NeighbourChoice, Strategy
from gpuimb._core.votes import mode
from gpuimb.extend import Data, Neighbourhood, recipe_of, trusted
from gpuimb.under_sampling._edited import EditedNearestNeighbours
from gpuimb.under_sampling.base import BaseCleaningSampler


class NeighbourhoodCleaningRule(BaseCleaningSampler):
    """Remove rows that confuse a nearest-neighbour vote (Laurikkala, 2001).

    The first step removes rows that their neighbours outvote. The second removes the neighbours
    that outvote a minority row. As in imbalanced-learn, that row is one of its own voters.

    Parameters
    ----------
    sampling_strategy : str, list or callable
        Which classes may lose rows: "auto" (or "not minority"), "majority", "not majority", "all",
        a list of labels, or a function of y that returns a list. The method decides how many rows
        go.
    edited_nearest_neighbours : sampler with `sample_indices_`, or None
        The first step. None is `EditedNearestNeighbours(kind_sel="mode")`.
    n_neighbors : int or neighbours object
        How many nearest rows judge each row. An object such as scikit-learn's `NearestNeighbors`
        counts the row itself, so its `n_neighbors` is one more.
    threshold_cleaning : float
        The second step spares a class that has at most this many times the minority's rows.
    n_jobs : int or None
        How many CPU threads to use. None follows the `n_threads` setting, which is every core by
        default.
    metric : "euclidean" or "cosine"
        How nearness is measured: by straight-line distance, or by the angle between two rows, which
        suits embeddings and text.

    Attributes
    ----------
    sample_indices_ : ndarray
        The input row that each output row is.
    classes_to_clean_ : list
        The labels that the second step could remove rows from.
    edited_nearest_neighbours_ : sampler
        The fitted first step.
    nn_ : estimator
        The settings of the search for neighbours, as an unfitted scikit-learn object.

    >>> X, y = [[0], [1], [2], [3], [20], [21], [22], [23]], [0, 0, 0, 0, 1, 0, 1, 1]
    >>> NeighbourhoodCleaningRule().fit_resample(X, y)[1]
    [0, 0, 0, 0, 1, 1, 1]
    """

    _rules: ClassVar = {
        "metric": rules.METRIC,
        "edited_nearest_neighbours": rules.having("fit_resample") | rules.NONE,
        "n_neighbors": rules.NEIGHBOURS,
        "threshold_cleaning": rules.number(0, above=True),
    }

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "auto",
        edited_nearest_neighbours: Any = None,
        n_neighbors: NeighbourChoice = 3,
        threshold_cleaning: float = 0.5,
        n_jobs: int | None = None,
        metric: str = "euclidean",
    ) -> None:
        super().__init__(sampling_strategy)
        self.edited_nearest_neighbours = edited_nearest_neighbours
        self.n_neighbors = n_neighbors
        self.threshold_cleaning = threshold_cleaning
        self.n_jobs = n_jobs
        self.metric = metric

    def _kept_by_editing(self, data: Data) -> Array:
        if self.edited_nearest_neighbours is None:
            editor = EditedNearestNeighbours(
                sampling_strategy=self.sampling_strategy,
                n_neighbors=self.n_neighbors,
                kind_sel="mode",
                n_jobs=self.n_jobs,
                metric=self.metric,
            )
        else:
            editor = clone(self.edited_nearest_neighbours)
        self.edited_nearest_neighbours_ = editor
        if getattr(editor, "_follows_its_plan", False):
            return recipe_of(editor, data).sources()
        return data.models.rows_kept_by(editor)

    def _voters(self) -> Neighbourhood:
        voters = self.n_neighbors
        if isinstance(voters, Integral):
            voters = KNeighborsClassifier(voters)
        elif isinstance(voters, NearestNeighbors):
            cosine = {"metric": "cosine"} if voters.metric == "cosine" else {}
            voters = KNeighborsClassifier(voters.n_neighbors - 1, **cosine)
        return Neighbourhood("n_neighbors", voters, self.metric, extra=0)

    @trusted
    def choose(self, data: Data, targets: dict[int, int]) -> Recipe:
        near, xp = self._voters(), data.xp
        self.nn_ = near.estimator
        near.require(len(data) - 1, "other rows")
        dropped = xp.ones(len(data), bool)
        dropped[self._kept_by_editing(data)] = False

        rows = data.rows_of(data.minority)
        neighbours = near.nearest(data, rows, data.rows).rows
        if near.is_ours:
            verdicts = mode(data.codes[xp.concatenate([rows[:, None], neighbours[:, :-1]], axis=1)])
        else:
            verdicts = near.classify(data, rows, data.rows)
        large = [c for c in targets if data.sizes[c] > len(rows) * self.threshold_cleaning]
        self.classes_to_clean_ = [data.classes[code] for code in large]
        culprits = neighbours[verdicts != data.minority].ravel()
        dropped[culprits[data.is_any_of(large)[culprits]]] = True
        return data.without(dropped)

    def __sklearn_tags__(self) -> TagsOfSampler:
        tags = super().__sklearn_tags__()
        tags.sampler_tags.sample_indices = True
        return tags
