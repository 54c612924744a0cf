"""Ask one sampler for its recipe, check it, and say where it falls short."""

from collections.abc import Callable
from typing import Any, TypeVar

from gpuimb._core import rules
from gpuimb._core.arrays import tally, to_host
from gpuimb._core.recipe import Recipe
from gpuimb._core.tags import SamplerTags, tags_of
from gpuimb._core.types import Estimator
from gpuimb._core.warn import warn
from gpuimb._sampling.data import Data
from gpuimb._sampling.ranges import clipped, warn_of_new_negatives
from gpuimb._sampling.strategy import OVER, UNDER, UNTARGETED
from gpuimb._sampling.vetting import refuse_skipped_hooks, vetted

Choose = TypeVar("Choose", bound=Callable[..., Any])

_TOLERATED_MISS = 0.01


def trusted(choose: Choose) -> Choose:
    """Mark a sampler's `choose` as right, so that its row numbers are no longer checked.

    That spares a GPU some waits, and lets one index serve several searches. A wrong row number can
    then crash the process, so add it only after `check_sampler` passes without it.
    """
    choose.is_trusted = True  # type: ignore[attr-defined]
    return choose


def chosen_by(sampler: Estimator, data: Data, targets: dict[int, int]) -> Recipe:
    """Ask a sampler, whose parameters are already checked, for its recipe, and vet that."""
    who, is_checked = type(sampler).__name__, not hasattr(sampler.choose, "is_trusted")
    refuse_skipped_hooks(type(sampler))
    if (tags := tags_of(sampler)).action == OVER:
        data.check_room(sum(targets.values()))
    data._backend.checks_rows |= is_checked
    recipe = sampler.choose(data._measured_by(sampler.metric), targets)
    if is_checked:
        recipe = vetted(recipe, data, who)
    if hasattr(sampler, "clip") and not recipe.only_takes:
        if sampler.clip:
            recipe = clipped(recipe, data)
        else:
            warn_of_new_negatives(recipe, data, who)
    if tags.sample_indices or (is_checked and recipe.only_takes):
        sampler.sample_indices_ = to_host(recipe.sources())
    sampler.__dict__.pop("sample_weight_", None)
    if recipe.weights is not None:
        sampler.sample_weight_ = to_host(recipe.weights)
    _report_counts(who, tags, data, targets, recipe)
    return recipe


def recipe_of(sampler: Estimator, data: Data, targets: dict[int, int] | None = None) -> Recipe:
    """Run another sampler as one step of yours, and give its recipe.

    Parameters
    ----------
    sampler : sampler
        One that defines `choose`. It is fitted, so pass a clone.
    data : Data
        Its input: yours, or `data.resampled(recipe)` of an earlier step.
    targets : dict or None
        What its `choose` is given. None works that out from its own `sampling_strategy`.
    """
    if (kind := tags_of(sampler).y_kind) != "classes":
        raise TypeError(
            f"{type(sampler).__name__} resamples {kind}, and this step has one "
            "class a row. Use a sampler from gpuimb.over_sampling or gpuimb.under_sampling."
        )
    rules.check_parameters(sampler)
    recipe = chosen_by(sampler, data, sampler._targets_for(data) if targets is None else targets)
    if recipe.weights is not None:
        raise TypeError(
            f"{type(sampler).__name__} weighs its rows, and a step of another sampler would lose "
            "the weights. Put the two in a Pipeline."
        )
    return recipe


def _report_counts(
    who: str, tags: SamplerTags, data: Data, targets: dict[int, int], recipe: Recipe
) -> None:
    """Warn of missed targets or lost classes, once for all the classes."""
    kind, why = tags.action, tags.may_miss
    if kind in UNTARGETED or (kind in (OVER, UNDER) and not why):
        return
    after, faults = to_host(tally(recipe.lookup(data.codes), len(data.sizes))).tolist(), []
    for code, target in targets.items():
        wanted = target + data.sizes[code] * (kind == OVER)
        if kind not in (OVER, UNDER):
            if not after[code] and code not in data.explained:
                faults.append(f"removed all {data.sizes[code]:,} rows of {data.name(code)}")
        elif abs(after[code] - wanted) > _TOLERATED_MISS * wanted and code not in data.explained:
            faults.append(
                f"left {data.name(code)} with {after[code]:,} rows, not the {wanted:,} asked for"
            )
    if faults:
        others = f", and did likewise with {len(faults) - 1:,} more classes" * (len(faults) > 1)
        fix = why or "Leave such classes out of sampling_strategy, or clean less strictly."
        warn(f"{who} {faults[0]}{others}. {fix}")
