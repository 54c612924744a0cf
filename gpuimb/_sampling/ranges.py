"""New rows that can leave the input's range: hold them inside it, or say that they left."""

from dataclasses import replace

import numpy as np

from gpuimb._core.arrays import Array, cast, down_columns, namespace, to_host
from gpuimb._core.recipe import Block, Layout, Noise, Recipe, Take
from gpuimb._core.text import listed
from gpuimb._core.warn import warn
from gpuimb._sampling.data import Data
from gpuimb._sampling.other_y import QuantityData
from gpuimb.backend.building.dense import built_array

_CELLS_LOOKED_AT = 2**20


def _least_and_negated_greatest(values: Array) -> Array:
    xp, values = namespace(values), cast(values, np.float64)
    both = (xp.where(values == values, signed, np.inf) for signed in (values, -values))
    return xp.stack([down_columns("min", table) for table in both])


def _ranges(data: Data) -> Array:
    """A row for each number: its least and its greatest."""
    features = data._features
    ends = features.stored.totals(_least_and_negated_greatest, combine=np.minimum)
    return (ends.T * [1, -1])[: features.n_numeric]


def clipped(recipe: Recipe, data: Data) -> Recipe:
    bounds = tuple(map(tuple, _ranges(data).tolist()))

    def bounded(block: Block) -> Block:
        if isinstance(block, Noise) and isinstance(data, QuantityData):
            block = replace(block, target_bounds=(data._y.values.min(), data._y.values.max()))
        return block if isinstance(block, Take) else replace(block, bounds=bounds)

    return Recipe(map(bounded, recipe.blocks), recipe.device, recipe.order, recipe.weights)


def warn_of_new_negatives(recipe: Recipe, data: Data, who: str) -> None:
    """Warn if a sample of the new rows has negative values in a column that had none."""
    features = data._features
    new = Recipe((block for block in recipe.blocks if not isinstance(block, Take)), recipe.device)
    step = -(-len(new) * features.stored.shape[1] // _CELLS_LOOKED_AT)
    new = new.select(data.xp.arange(0, len(new), step))

    def is_negative(rows: Recipe) -> Array:
        values = features.resampled(rows).stored.gather(slice(0, len(rows)))
        return to_host((values < 0).any(axis=0))[: features.n_numeric]

    turned = is_negative(new) & ~is_negative(data.recipe(Take(new.sources())))
    slots = np.flatnonzero(turned & (_ranges(data)[:, 0] >= 0) if turned.any() else turned)
    names = list(dict.fromkeys(features.name_of(slot) for slot in slots.tolist()))
    if isinstance(data, QuantityData) and (y := data._y.values).min() >= 0:
        new_y = built_array(y[:, None], new.for_y().on(None), Layout())
        names += ["y"] * bool(new_y.min() < 0)
    if names:
        warn(
            f"{who} made negative values in {listed(names)}, which had none. Set clip=True to keep "
            "new values within the input's range."
        )
