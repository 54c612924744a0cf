"""Check a sampler's own code and its recipe, and put that in the form that builders rely on."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpuimb._core.arrays import Array, checked_rows, move
from gpuimb._core.recipe import Blend, Block, Noise, Recipe, Take, Values
from gpuimb._sampling.data import Data

# The methods that imbalanced-learn's samplers call on themselves, and that subclasses override.
_PEER_HOOKS = {"_check_X_y", "_validate_estimator", "_validate_column_types", "_make_samples"}
_PEER_HOOKS |= {"_generate_samples", "_generate_sample", "_in_danger_noise", "is_tomek"}
_PEER_HOOKS |= {"_find_cluster_sparsity", "_selection_dist_based"}


def refuse_skipped_hooks(kind: type) -> None:
    """Refuse a subclass that overrides a hook of imbalanced-learn's which `choose` never calls."""
    for owner in kind.__mro__:
        if "choose" in vars(owner):
            return
        is_run = {"_check_X_y"} if "_fit_resample" in vars(owner) else set()
        if hooks := sorted(_PEER_HOOKS & vars(owner).keys() - is_run):
            raise TypeError(
                f"{owner.__name__} overrides {hooks[0]}, which imbalanced-learn's sampler calls "
                "and gpuimb's does not, so that code would be skipped. Write the method as choose "
                "(see gpuimb.extend), or derive this class from imbalanced-learn's."
            )


def vetted(recipe: Any, data: Data, who: str) -> Recipe:
    if not isinstance(recipe, Recipe):
        raise TypeError(
            f"{who}.choose returned a {type(recipe).__name__}. Return data.recipe(*blocks)."
        )
    blocks = [_vetted(block, data, f"{who}'s {type(block).__name__}") for block in recipe.blocks]
    order, weights, n = recipe.order, recipe.weights, sum(map(len, blocks))
    if order is not None:
        order = checked_rows(order, n, recipe.device, f"{who}'s selection")
    if weights is not None:
        weights = _numbers(weights, (len(recipe),), data, f"{who}'s weights")
    return Recipe(blocks, recipe.device, order, weights)


def _numbers(
    values: Any, shape: tuple[int, ...], data: Data, what: str, dtype: DTypeLike = "f8"
) -> Array:
    values = data.xp.ascontiguousarray(data.xp.asarray(move(values, data._backend.device)), dtype)
    if values.shape != shape or not bool(data.xp.isfinite(values).all()):
        raise ValueError(
            f"{what} has shape {values.shape}, where {shape} belongs. Give each new row one of "
            "each, and make every one finite."
        )
    return values


def _vetted(block: Block, data: Data, what: str) -> Block:
    xp, n_rows, device = data.xp, len(data), data._backend.device
    if isinstance(block, Take) and isinstance(block.source, slice):
        return block
    source = checked_rows(block.source, n_rows, device, what)
    if isinstance(block, Take):
        is_all = len(source) == n_rows and bool((source == data.rows).all())
        return Take(slice(0, n_rows) if is_all else source)
    n, features, own = len(source), data.features, {"source": source}
    for name in "partner", "donors", "voters":
        if (rows := getattr(block, name, None)) is not None:
            rows = xp.asarray(move(rows, device))
            wanted = {"partner": (n,), "donors": (n, features.n_categories)}.get(name)
            if len(rows) != n or rows.shape != (wanted or rows.shape):
                raise ValueError(
                    f"{what} has {n:,} sources, and {name} of shape {rows.shape}. Give each new "
                    "row one of each, and a donor for each category."
                )
            own[name] = checked_rows(rows.ravel(), n_rows, device, f"{what} ({name})")
            own[name] = own[name].reshape(rows.shape)
    for name in "point", "spread":
        if (given := getattr(block, name, None)) is not None and len(given) != features.n_numbers:
            raise ValueError(f"{what} has a {name} of {len(given)}. Give {features.n_numbers}.")
    if isinstance(block, Values):
        own["values"] = _numbers(block.values, (n, features.n_numbers), data, f"{what} (values)")
    if isinstance(block, Noise):
        own["key"] = _numbers(block.key, (n,), data, f"{what} (key)", np.int64)
        own["scale"] = _numbers(block.scale, (n,), data, f"{what} (scale)")
    if "partner" in own or getattr(block, "point", None) is not None:
        own["gap"] = _numbers(getattr(block, "gap", None), (n,), data, f"{what} (gap)")
    elif isinstance(block, Blend) and features.n_numbers:
        raise ValueError(f"{what} has nothing to move toward. Give it a partner or a point.")
    return replace(block, **own)  # type: ignore[arg-type]
