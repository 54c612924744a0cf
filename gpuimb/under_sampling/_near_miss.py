"""NearMiss 1, 2 and 3."""

from typing import ClassVar

import numpy as np

from gpuimb._core import rules
from gpuimb._core.arrays import Array, joined, least, root_sums
from gpuimb._core.recipe import Recipe
from gpuimb._core.tags import TagsOfSampler
from gpuimb._core.types import NeighbourChoice, Strategy
from gpuimb._core.warn import warn
from gpuimb.extend import Data, Neighbourhood, trusted
from gpuimb.under_sampling.base import BaseUnderSampler

_FEW_KEPT, _MANY_ROWS, _SHORT_LIST = 0.1, 50_000, 16  # where a bounded search repays its sample


def _scores(data: Data, squared: Array, n_minority: int) -> Array:
    """Sums of distances, which order the output.

    scikit-learn's brute-force search rounds distances between float32 rows to float32. Doing so
    wherever imbalanced-learn would use that search keeps its order among nearly equal scores.
    """
    search = data.search_by("euclidean")
    brute_force = search.width > 15 or squared.shape[1] >= n_minority // 2
    return root_sums(squared, as_float32=brute_force and search.dtype == np.float32)


def _scores_of_closest(
    data: Data, near: Neighbourhood, rows: Array, minority: Array, targets: dict[int, int]
) -> Array:
    """Scores that are exact for each row that may be kept.

    The rest get a bound that rules them out.
    """
    xp, codes = data.xp, data.codes[rows]
    share = sum(targets.values()) / len(rows)
    squared, is_exact = near.nearest_for_closest(data, rows, minority, 1.25 * share + 1e-3)
    scores, worst_kept = _scores(data, squared, len(minority)), xp.full(len(data.sizes), np.inf)
    known = xp.full(len(data), np.inf)
    known[rows] = xp.where(is_exact, scores, np.inf)
    for code, n in targets.items():
        own = known[data.rows_of(code)]
        worst_kept[code] = own[least(own, n)[-1]] if n else -np.inf
    doubtful = xp.flatnonzero(~is_exact & (scores <= worst_kept[codes]))
    squared = near.nearest(data, rows[doubtful], minority, keep_self=True).squared
    scores[doubtful] = _scores(data, squared, len(minority))
    return scores


class NearMiss(BaseUnderSampler):
    """Keep rows by their distance to the minority (Zhang and Mani, 2003).

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable
        Which classes shrink, and to what size. "auto" (or "not minority"), "majority", "not
        majority" and "all" name classes, which shrink to the size of the smallest. A float in (0,
        1] cuts each class to at most the size of the smallest divided by it. A dict maps a label to
        the size wanted, and a function of y returns such a dict.
    version : 1, 2 or 3
        1 keeps the rows with the least mean distance to their nearest minority rows, and 2 to their
        farthest. 3 first shortlists each minority row's nearest rows, and keeps those of them with
        the greatest mean distance to their nearest minority rows.
    n_neighbors : int or neighbours object
        How many minority rows the mean is over.
    n_neighbors_ver3 : int or neighbours object
        How many rows each minority row shortlists, in version 3.
    shortlist_only : bool
        The published version 3: keep the whole shortlist, in input order, whatever the target.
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
    nn_ : estimator
        The settings of the search for neighbours, as an unfitted scikit-learn object.
    nn_ver3_ : estimator
        The settings of the search for the shortlist, as an unfitted scikit-learn object.

    >>> NearMiss(n_neighbors=1).fit_resample([[0], [4], [7], [9]], [0, 0, 0, 1])
    ([[7], [9]], [0, 1])
    """

    _rules: ClassVar = {
        "metric": rules.METRIC,
        "version": rules.integer(1, 3),
        "n_neighbors": rules.NEIGHBOURS,
        "n_neighbors_ver3": rules.NEIGHBOURS,
        "shortlist_only": rules.BOOLEAN,
    }

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "auto",
        version: int = 1,
        n_neighbors: NeighbourChoice = 3,
        n_neighbors_ver3: NeighbourChoice = 3,
        shortlist_only: bool = False,
        n_jobs: int | None = None,
        metric: str = "euclidean",
    ) -> None:
        super().__init__(sampling_strategy)
        self.version = version
        self.n_neighbors = n_neighbors
        self.n_neighbors_ver3 = n_neighbors_ver3
        self.shortlist_only = shortlist_only
        self.n_jobs = n_jobs
        self.metric = metric

    @trusted
    def choose(self, data: Data, targets: dict[int, int]) -> Recipe:
        if self.shortlist_only and self.version != 3:
            raise ValueError("shortlist_only belongs to NearMiss-3. Set version=3, or drop it.")
        xp, minority = data.xp, data.rows_of(data.minority)
        near = Neighbourhood("n_neighbors", self.n_neighbors, self.metric, extra=0)
        listing = Neighbourhood("n_neighbors_ver3", self.n_neighbors_ver3, self.metric, extra=0)
        self.nn_ = near.estimator
        if self.version == 3:
            self.nn_ver3_ = listing.estimator
        if self.version == 2 and len(minority) < near.k:
            warn(
                f"NearMiss: {data.name(data.minority)} has only {len(minority)} rows, so the mean "
                f"is over those and not over n_neighbors={near.k}."
            )
            near.k = len(minority)
        if not self.shortlist_only:
            near.require(len(minority), f"rows of {data.name(data.minority)}")

        def shortlist(code: int) -> Array:
            listing.require(data.sizes[code], f"rows of {data.name(code)}")
            return xp.unique(
                listing.nearest(data, minority, data.rows_of(code), keep_self=True).rows
            )

        listed = {c: shortlist(c) if self.version == 3 else data.rows_of(c) for c in targets}
        if self.shortlist_only or not targets:
            return data.keeping(targets, lambda code, rows: listed[code])
        rows = joined(list(listed.values()))
        keeps_few = len(rows) >= _MANY_ROWS and sum(targets.values()) <= _FEW_KEPT * len(rows)
        keeps_few &= near.k <= _SHORT_LIST
        if self.version == 1 and keeps_few and near.is_ours and not data.search.reads_again:
            scores = _scores_of_closest(data, near, rows, minority, targets)
        else:
            scores = xp.empty(len(rows))
            for span in data.search.in_rounds(rows, near.k, len(minority)):
                if self.version == 2:
                    squared = near.farthest(data, rows[span], minority).squared[:, ::-1]
                else:
                    squared = near.nearest(data, rows[span], minority, keep_self=True).squared
                scores[span] = _scores(data, squared, len(minority))
            scores *= -1 if self.version == 3 else 1  # the least are kept
        kept = {}
        for code, own in listed.items():
            kept[code], scores = own[least(scores[: len(own)], targets[code])], scores[len(own) :]
        return data.keeping(targets, lambda code, _: kept[code])

    def __sklearn_tags__(self) -> TagsOfSampler:
        tags = super().__sklearn_tags__()
        tags.sampler_tags.sample_indices = True
        tags.sampler_tags.may_miss = "Its shortlist is too short: raise n_neighbors_ver3." * (
            self.version == 3 and not self.shortlist_only
        )
        return tags
