"""Any sampler, on each group of rows apart."""

from collections.abc import Collection
from dataclasses import fields, replace
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state

from gpuimb._core import rules
from gpuimb._core.arrays import Array, as_indices, joined, stable_argsort, to_host
from gpuimb._core.recipe import Block, Layout, Recipe, Take
from gpuimb._core.text import listed, plain_label
from gpuimb._core.warn import once_for_all, warn
from gpuimb._inputs.features import Features, check_table
from gpuimb._inputs.tables import columns_named
from gpuimb._sampling.data import Data
from gpuimb._sampling.steps import chosen_by, trusted
from gpuimb.base import BaseSampler
from gpuimb.compose._sampler_wrapper import SamplerWrapper
from gpuimb.containers import Container
from gpuimb.exceptions import InvalidParameterError


def _merged(blocks: list[Block]) -> list[Block]:
    """Blocks that differ only in their arrays, as one: each block costs a builder some time."""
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

    The rows that are kept come first, in their order, and then the new ones. A group that the
    sampler cannot resample, such as one with too few rows of a class, is left as it is, and one
    warning names them all.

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

    def __init__(self, sampler: Any, by: Any) -> None:
        self.sampler = sampler
        self.by = by

    def fit(self, X: Any, y: Any) -> Self:
        super().fit(X, y)
        del self._groups
        return self

    def _strategy_for(self, sizes: dict[Any, int]) -> Any:
        if self.sampler._target_kind != "classes":
            raise TypeError(
                f"{type(self.sampler).__name__} resamples {self.sampler._target_kind}, and "
                "GroupedSampler takes one class a row. Resample each group in a loop."
            )
        return getattr(self.sampler, "sampling_strategy", None)

    def _read_target(self, y: Any, n_rows: int) -> Any:
        rules.check_parameters(self.sampler)
        return self.sampler._read_target(y, n_rows)

    def _pairs(self, sizes: list[int], targets: dict[int, int]) -> float:
        return 0.0  # many small searches never repay a copy to a GPU

    def _features_of(
        self, X: Container, left_out: Collection[int] = ()
    ) -> tuple[Features | None, Layout]:
        check_table(X)
        by = columns_named(X, self.by, "by")[:1]
        if X.n_columns == 1 and self._reads_features:
            raise ValueError("X has no column but by. Give it one to measure distances on.")
        codes, (levels,), _ = X.coded(by, np.float32)
        self._groups = codes.gather(slice(0, len(X)))[:, 0], [*map(plain_label, levels), None]
        self._inner: BaseSampler = clone(self.sampler)
        return self._inner._features_of(X, [*left_out, *by])

    def _seeded(self) -> Any:
        """All groups draw from one stream, so that none repeats another's draws."""
        sampler = self.__dict__.pop("_inner")
        seeds = {n: v for n, v in sampler.get_params().items() if n.endswith("random_state")}
        return clone(sampler).set_params(**{n: check_random_state(v) for n, v in seeds.items()})

    @trusted
    def choose(self, data: Data, targets: dict[int, int]) -> Recipe:
        if "_groups" not in vars(self):
            raise TypeError("GroupedSampler must read X itself. Put the other sampler inside it.")
        (codes, names), sampler, xp = self.__dict__.pop("_groups"), self._seeded(), data.xp
        codes = xp.asarray(to_host(codes).astype(np.min_scalar_type(len(names))))
        order, ends = stable_argsort(codes), np.cumsum(np.bincount(to_host(codes))).tolist()
        kept, weights, new, causes = list[Array](), [], list[Block](), {}
        with once_for_all("groups"):
            for name, start, stop in zip(names, [0, *ends], ends, strict=False):
                rows = order[start:stop]
                try:
                    recipe = _recipe_for(sampler, data.resampled(data.recipe(Take(rows))))
                except InvalidParameterError:
                    raise
                except (ValueError, RuntimeError) as error:
                    causes[name], recipe = str(error), data.recipe(Take(slice(0, len(rows))))
                blocks = [
                    replace(block, source=as_indices(block.source, xp)).renumbered(rows.take)
                    for block, _ in recipe.pieces()
                ]
                is_kept = [isinstance(block, Take) and not sampler._only_adds for block in blocks]
                kept += [block.source for block in compress(blocks, is_kept)]
                new += compress(blocks[sampler._only_adds :], [not yes for yes in is_kept])
                if self._gives_weights:
                    weights.append(
                        xp.ones(len(recipe)) if recipe.weights is None else recipe.weights
                    )
        self.skipped_groups_ = list(causes)
        if causes:
            warn(
                f"GroupedSampler left {len(causes):,} of {len(ends):,} groups as they were: "
                f"{listed(list(map(repr, causes)))}. In the first, {next(iter(causes.values()))}"
            )
        if sampler._only_adds:
            return data.recipe(Take(slice(0, len(data))), *_merged(new))
        order = stable_argsort(rows := joined(kept or [data.rows[:0]]))
        return data.recipe(
            Take(rows[order]), *_merged(new), weights=joined(weights)[order] if weights else None
        )


def _recipe_for(sampler: Any, group: Data) -> Recipe:
    return chosen_by(sampler, group, sampler._set_targets(group.classes, group.sizes, group.codes))
