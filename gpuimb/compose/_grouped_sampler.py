"""Any sampler, on each group of rows apart."""

from collections.abc import Collection, Iterator
from dataclasses import fields, replace
from itertools import compress, groupby
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state

from gpuimb._core import rules
from gpuimb._core.arrays import Array, as_indices, joined, stable_argsort, to_host
from gpuimb._core.recipe import Block, Layout, Recipe, Take
from gpuimb._core.tags import TagsOfSampler, tags_of
from gpuimb._core.text import listed, plain_label
from gpuimb._core.types import Estimator, PerRow, Table
from gpuimb._core.warn import once_for_all, warn
from gpuimb._inputs.features import Features, check_table
from gpuimb._inputs.tables import columns_named
from gpuimb._sampling.data import Data
from gpuimb._sampling.steps import chosen_by, trusted
from gpuimb._sampling.strategy import OVER
from gpuimb.base import BaseSampler
from gpuimb.compose._sampler_wrapper import SamplerWrapper
from gpuimb.containers import Container
from gpuimb.exceptions import InvalidParameterError
from gpuimb.over_sampling import SMOTE


def _merged(blocks: list[Block]) -> list[Block]:
    """Join the blocks that differ only in their arrays, since each block takes time to build."""
    alike: dict[Any, list[Any]] = {}
    for block in blocks:
        arrays = block.arrays()
        rest = tuple(getattr(block, part.name) for part in fields(block) if part.name not in arrays)
        shapes = tuple((name, array.shape[1:]) for name, array in arrays.items())
        alike.setdefault((type(block), rest, shapes), []).append(block)
    return [
        replace(same[0], **{n: joined([getattr(b, n) for b in same]) for n in same[0].arrays()})
        for same in alike.values()
    ]


class GroupedSampler(SamplerWrapper):
    """Resample each patient, site or month on its own, so that no new row mixes two.

    The rows that are kept come first, in their order, and then the new ones. Which classes grow
    or shrink is decided over all the rows, and by how much in each group. A group with few rare
    rows grows as under `ensure_counts`. One that still cannot be resampled, as when it has only one
    class, is left as it is, and one warning names them all.

    Parameters
    ----------
    sampler : sampler
        One of gpuimb's samplers for classes, or your own that defines `choose`. Its
        `sampling_strategy` applies to each group. For a mixed table, give a `TableSampler`.
    by : column name or position
        The column that says each row's group. It counts in no distance and stays in the output,
        where new rows have their group's value. Missing values are one more group.

    Attributes
    ----------
    skipped_groups_ : list
        The groups that were left as they were.

    >>> from gpuimb.over_sampling import SMOTE
    >>> X = [[1, 0.0], [1, 1.0], [1, 2.0], [1, 8.0], [1, 9.0]]
    >>> X, y = X + [[2, -x] for _, x in X], [0, 0, 0, 1, 1] * 2
    >>> GroupedSampler(SMOTE(k_neighbors=1, random_state=0), by=0).fit_resample(X, y)[0][10:]
    [[1.0, 8...], [2.0, -8...]]
    """

    _rules: ClassVar = {"by": rules.instance(str) | rules.integer(-np.inf)}

    def __init__(self, sampler: Estimator, by: Any) -> None:
        self.sampler = sampler
        self.by = by

    def fit(self, X: Table, y: PerRow) -> Self:
        super().fit(X, y)
        del self._groups, self._inner
        return self

    def _strategy_for(self, sizes: dict[Any, int]) -> Any:
        return getattr(self.sampler, "sampling_strategy", None)

    def _read_y(self, y: PerRow, n_rows: int) -> Any:
        rules.check_parameters(self.sampler)
        if (kind := tags_of(self.sampler).y_kind) != "classes":
            raise TypeError(
                f"{type(self.sampler).__name__} resamples {kind}, and GroupedSampler takes one "
                "class a row. Resample each group in a loop."
            )
        return self.sampler._read_y(y, n_rows)

    def _pairs(self, sizes: list[int], targets: dict[int, int]) -> float:
        return 0.0  # many small searches never repay a copy to a GPU

    def _features_of(
        self, X: Container, left_out: Collection[int] = ()
    ) -> tuple[Features | None, Layout]:
        check_table(X)
        by = columns_named(X, self.by, "by")[:1]
        if X.n_columns == 1 and tags_of(self).reads != "nothing":
            raise ValueError("X has no column but by. Give it one to measure distances on.")
        codes, (levels,), _ = X.coded(by, np.float32)
        self._groups = codes.gather(slice(0, len(X)))[:, 0], [*map(plain_label, levels), None]
        self._inner: BaseSampler = clone(self.sampler)
        return self._inner._features_of(X, [*left_out, *by])

    @trusted
    def choose(self, data: Data, targets: dict[int, int]) -> Recipe:
        if "_groups" not in vars(self):
            raise TypeError("GroupedSampler must read X itself. Put the other sampler inside it.")
        samplers, xp = _attempts(self.__dict__.pop("_inner")), data.xp
        only_adds, n_groups = tags_of(self.sampler).only_adds, 0
        kept, kept_weights, new, causes = list[Array](), list[Array](), list[Block](), {}
        with once_for_all("groups"):
            for name, rows, group in _each_group(data, *self.__dict__.pop("_groups")):
                if isinstance(recipe := _recipe_for(samplers, group), str):
                    causes[name], recipe = recipe, data.recipe(Take(slice(0, len(rows))))
                elif recipe.weights is not None and (only_adds or not recipe.only_takes):
                    raise TypeError(
                        f"{type(self.sampler).__name__} weighs new rows, and GroupedSampler keeps "
                        "the weights only of rows that are kept. Resample each group in a loop."
                    )
                blocks = [
                    replace(block, source=as_indices(block.source, xp)).renumbered(rows.take)
                    for block, _ in recipe.pieces()
                ]
                is_kept = [isinstance(block, Take) and not only_adds for block in blocks]
                new += compress(blocks[only_adds:], [not yes for yes in is_kept])
                if recipe.weights is None:
                    kept += [block.source for block in compress(blocks, is_kept)]
                else:
                    kept_weights += [xp.ones(len(part)) for part in kept[len(kept_weights) :]]
                    kept.append(rows[recipe.sources()])
                    kept_weights.append(recipe.weights)
                n_groups += 1
        self._report(causes, n_groups)
        if only_adds:
            return data.recipe(Take(slice(0, len(data))), *_merged(new))
        order, weights = stable_argsort(rows := joined(kept or [data.rows[:0]])), None
        if kept_weights:
            weights = joined([*kept_weights, xp.ones(len(rows))])[order]
        return data.recipe(Take(rows[order]), *_merged(new), weights=weights)

    def _report(self, causes: dict[Any, str], n_groups: int) -> None:
        self.skipped_groups_ = list(causes)
        if not causes:
            return
        why = f"In the first, {next(iter(causes.values()))}"
        if len(causes) == n_groups:
            raise ValueError(f"GroupedSampler can resample none of the {n_groups:,} groups. {why}")
        warn(
            f"GroupedSampler left {len(causes):,} of {n_groups:,} groups as they were: "
            f"{listed(list(map(repr, causes)))}. {why}"
        )

    def __sklearn_tags__(self) -> TagsOfSampler:
        tags = super().__sklearn_tags__()
        tags.sampler_tags.action, tags.sampler_tags.keeps_index = "bypass", False
        return tags


def _each_group(data: Data, codes: Array, names: list[Any]) -> Iterator[tuple[Any, Array, Data]]:
    """Yield each group's name, rows and data. Streamed rows are read for many groups at a time."""
    codes = to_host(codes).astype(np.min_scalar_type(len(names)))
    order, ends = stable_argsort(data.xp.asarray(codes)), np.cumsum(np.bincount(codes)).tolist()
    width = 1 if data._known is None else data._known.stored.shape[1]
    at_once = max(data._backend.working_memory // (32 * width), 1)
    places = zip(names, [0, *ends], ends, strict=False)
    for _, alike in groupby(places, lambda place: (place[1] // at_once, place[2] // at_once)):
        first, last = (run := list(alike))[0][1], run[-1][2]
        is_small = last - first <= 2 * at_once
        rows = order[first:last]
        held = data._gathered(rows) if is_small else data.resampled(data.recipe(Take(rows)))
        held._overall_sizes = data.sizes
        for name, start, stop in run:
            own = data.xp.arange(start - first, stop - first)
            yield name, order[start:stop], held.resampled(data.recipe(Take(own)))


def _attempts(sampler: Estimator) -> list[Any]:
    """The sampler, and what stands in where it cannot grow a group. All draw from one stream."""
    settings = sampler.get_params()
    seeds = {n: check_random_state(v) for n, v in settings.items() if n.endswith("random_state")}
    attempts = [clone(sampler).set_params(**seeds)]
    if lenient := {name: True for name in settings if name.endswith("ensure_counts")}:
        attempts.append(clone(sampler).set_params(**seeds, **lenient))
    elif tags_of(sampler).action == OVER and tags_of(sampler).reads == "distances":
        names = sorted((n for n in settings if n.endswith("sampling_strategy")), key=len)
        strategy = settings[names[-1]] if names else "auto"
        stream = next(iter(seeds.values()), 0)
        attempts.append(SMOTE(sampling_strategy=strategy, random_state=stream, ensure_counts=True))
    return attempts


def _recipe_for(samplers: list[Any], group: Data) -> Recipe | str:
    """A group's recipe from the first sampler that can make one, or else why none can."""
    for sampler in samplers:
        try:
            recipe = chosen_by(sampler, group, targets := sampler._targets_for(group))
        except InvalidParameterError:
            raise
        except (ValueError, RuntimeError) as error:
            cause = str(error)
            continue
        is_stuck = (
            tags_of(sampler).only_adds and any(targets.values()) and len(recipe) == len(group)
        )
        if not is_stuck or sampler is samplers[-1]:
            return recipe
    return cause
