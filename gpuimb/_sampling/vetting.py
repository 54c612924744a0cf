"""Check a recipe that was written outside gpuimb, and put it in the form that builders rely on."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpuimb._core.arrays import checked_rows, move, n_selected
from gpuimb._core.recipe import Blend, Block, Recipe, Take


def vetted(recipe: Any, n_rows: int, who: str) -> Recipe:
    if not isinstance(recipe, Recipe):
        raise TypeError(
            f"{who}.choose returned a {type(recipe).__name__}. Return data.recipe(*blocks)."
        )
    blocks = [_vetted_block(block, recipe, n_rows, who) for block in recipe.blocks]
    return Recipe(blocks, recipe.device, recipe.order)


def _vetted_block(block: Block, recipe: Recipe, n_rows: int, who: str) -> Block:
    xp, what = recipe.xp, f"{who}'s {type(block).__name__}"
    if not isinstance(block, Take | Blend):
        return block
    if isinstance(block, Take) and isinstance(block.source, slice):
        return block
    source = checked_rows(block.source, n_rows, recipe.device, what)
    if isinstance(block, Take):
        is_all = n_selected(source) == n_rows and bool((source == xp.arange(n_rows)).all())
        return Take(slice(0, n_rows) if is_all else source)
    if block.partner is None and block.donors is not None:
        return block
    partner = checked_rows(block.partner, n_rows, recipe.device, what)
    gap = xp.ascontiguousarray(xp.asarray(move(block.gap, recipe.device)), np.float64)
    if not source.shape == partner.shape == gap.shape or not bool(xp.isfinite(gap).all()):
        raise ValueError(
            f"{what} has {len(source):,} sources, {len(partner):,} partners and gaps of shape "
            f"{gap.shape}. Give each new row one of each, and make every gap finite."
        )
    return replace(block, source=source, partner=partner, gap=gap)
