"""Geometric SMOTE."""

from collections.abc import Iterator
from types import ModuleType
from typing import Any, ClassVar

import numpy as np
from numpy.random import RandomState
from sklearn.utils import check_random_state

from gpuimb._core import rules
from gpuimb._core.arrays import Array, cast, joined, ordered_row_sums, spans
from gpuimb._core.recipe import Block, Recipe
from gpuimb._core.types import NeighbourChoice, Seed, Strategy
from gpuimb.extend import Data, Neighbourhood, Noise, Take
from gpuimb.over_sampling.base import BaseOverSampler


class GeometricSMOTE(BaseOverSampler):
    """Make new rows inside a ball around a source, and not on a line (Douzas and Bação, 2019).

    The ball reaches to a surface point, which is one of the source's neighbours. New rows have
    values in every column, so sparse rows come out dense.

    Resampling before a split or a search leaks test rows into training. Use a pipeline:
    `gpuimb.pipeline.make_pipeline(GeometricSMOTE(), classifier)`.

    Parameters
    ----------
    k_neighbors : int or neighbours object
        How many nearest rows of its class a source picks a surface point from.
    truncation_factor : float
        From -1 to 1. 1 keeps the half of the ball that faces the surface point, -1 the other half,
        and 0 all of it.
    deformation_factor : float
        From 0, a ball, to 1, the line through the surface point.
    selection_strategy : "minority", "majority" or "combined"
        The surface point: such a neighbour, the nearest row of another class, or the nearer of the
        two.
    clip : bool
        Keep each new value within its column's range in the input. False gives the published
        method, which can turn an amount negative.
    metric : "euclidean" or "cosine"
        How nearness is measured: by straight-line distance, or by the angle between two rows.
    sampling_strategy : str, float, dict or callable
        Which classes grow, and to what size. "auto" grows every class to the size of the largest. A
        float in (0, 1] raises each to at least that share of it. A dict maps a label to the size
        wanted, and a function of y returns such a dict.
    random_state : int, RandomState or None
        The seed. The same int gives the same rows on every back end.

    >>> X, y = [[0.0], [1.0], [2.0], [3.0], [8.0], [9.0]], [0, 0, 0, 0, 1, 1]
    >>> GeometricSMOTE(k_neighbors=1).fit_resample(X, y)[1]
    [0, 0, 0, 0, 1, 1, 1, 1]
    """

    _rules: ClassVar = {
        "k_neighbors": rules.NEIGHBOURS,
        "truncation_factor": rules.number(-1, 1),
        "deformation_factor": rules.number(0, 1),
        "selection_strategy": rules.one_of("minority", "majority", "combined"),
        "metric": rules.METRIC,
    }

    def __init__(
        self,
        k_neighbors: NeighbourChoice = 5,
        truncation_factor: float = 1.0,
        deformation_factor: float = 0.0,
        selection_strategy: str = "combined",
        *,
        clip: bool = True,
        metric: str = "euclidean",
        sampling_strategy: Strategy = "auto",
        random_state: Seed = None,
    ) -> None:
        super().__init__(sampling_strategy)
        self.k_neighbors = k_neighbors
        self.truncation_factor = truncation_factor
        self.deformation_factor = deformation_factor
        self.selection_strategy = selection_strategy
        self.clip = clip
        self.metric = metric
        self.random_state = random_state

    def choose(self, data: Data, targets: dict[int, int]) -> Recipe:
        rng = check_random_state(self.random_state)
        new = [self._grow(data, code, n, rng) for code, n in targets.items() if n]
        return data.recipe(Take(data.rows), *new)

    def _grow(self, data: Data, code: int, n: int, rng: RandomState) -> Block:
        xp, features, rows = data.xp, data.features, data.rows_of(code)
        if not (width := features.n_numbers):
            raise ValueError("GeometricSMOTE needs a numeric column. Use SMOTEN.")
        near = Neighbourhood("k_neighbors", self.k_neighbors, self.metric)
        n_choices = 1 if self.selection_strategy == "majority" else near.k
        sources, slots = divmod(xp.asarray(rng.randint(0, len(rows) * n_choices, n)), n_choices)
        partners, donors = slots, []
        for span, surfaces, commonest in self._surface_points(data, code, near):
            drawn = xp.flatnonzero((sources >= span.start) & (sources < span.stop))
            partners[drawn] = surfaces[sources[drawn] - span.start, slots[drawn]]
            donors.append(commonest)
        keys = xp.asarray(rng.randint(0, 2**63, n, np.int64))
        gap, scale = xp.empty(n), xp.asarray(rng.random_sample(n) ** (1 / width))
        is_read = data.codes == code
        is_read[partners] = True
        points = data._gathered(xp.flatnonzero(is_read)).features
        place_of, units = xp.cumsum(is_read) - 1, xp.asarray(features.units)
        for span in spans(n, max(2**16 // width, n // 256, 1)):
            start, end = (
                cast(points.of(place_of[ends])[:, :width], np.float64) / units
                for ends in (rows[sources[span]], partners[span])
            )
            axes = end - start
            axes[axes != axes] = 0.0
            gap[span], scale[span] = self._in_ball(
                xp, axes, features.noise(keys[span]), scale[span]
            )
        columns = tuple(range(width)), tuple(features.units.tolist())
        given = None if donors[0] is None else joined(donors)[sources]
        return Noise(rows[sources], keys, scale, *columns, donors=given, partner=partners, gap=gap)

    def _surface_points(
        self, data: Data, code: int, near: Neighbourhood
    ) -> Iterator[tuple[slice, Array, Any]]:
        """For runs of the class's rows: a table of each row's choices, and its donors."""
        rows = data.rows_of(code)
        if self.selection_strategy != "minority":
            other = near.nearest(data, rows, data.rows_outside(code), 1, keep_self=True)
        if self.selection_strategy == "majority":
            yield slice(0, len(rows)), other.rows, None
            return
        near.require(len(rows) - 1, f"other rows of {data.name(code)}")
        for span in data.search.in_rounds(rows, near.k, len(rows)):
            squared, own = near.nearest(data, rows[span], rows)
            nearer = own
            if self.selection_strategy == "combined":
                nearer = data.xp.where(squared > other.squared[span], other.rows[span], own)
            yield span, nearer, data.features.commonest(own)

    def _in_ball(
        self, xp: ModuleType, axes: Array, noise: Array, radii: Array
    ) -> tuple[Array, Array]:
        """A point in the ball, as a multiple of the axis and a multiple of the noise."""
        reach, length = (xp.sqrt(ordered_row_sums(v * v)) for v in (axes, noise))
        along = radii * ordered_row_sums(axes * noise) / (length * xp.where(reach > 0, reach, 1.0))
        cut, flat = self.truncation_factor, 1 - self.deformation_factor
        is_cut_off = along < cut - 1 if cut > 0 else along > cut + 1
        return xp.where(is_cut_off, -along, along) - flat * along, flat * reach * radii / length
