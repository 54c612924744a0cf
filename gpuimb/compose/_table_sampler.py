"""Any sampler on a raw table."""

from collections.abc import Collection, Sequence
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone

from gpuimb._core import rules
from gpuimb._core.arrays import Array
from gpuimb._core.recipe import Layout, Recipe
from gpuimb._core.tags import Action, TagsOfSampler, tags_of
from gpuimb._core.text import listed
from gpuimb._core.types import Estimator, PerRow
from gpuimb._core.warn import warn
from gpuimb._inputs.features import Features, check_table
from gpuimb._inputs.ids import id_columns
from gpuimb._inputs.scaling import Ranks, moments, quartile_units
from gpuimb._inputs.tables import (
    CATEGORY_KINDS,
    all_but,
    columns_named,
    columns_of_kind,
    table_features,
)
from gpuimb._sampling.data import Data
from gpuimb._sampling.steps import chosen_by, trusted
from gpuimb._y.base import ReadY
from gpuimb.base import BaseSampler
from gpuimb.compose._sampler_wrapper import SamplerWrapper
from gpuimb.containers import Container

_COLUMNS = rules.SEQUENCE | rules.instance(str, int)


class TableSampler(SamplerWrapper):
    """Give a sampler a table with categories, ids, times and missing values.

    Numbers are interpolated. Each category that differs adds the square of the numeric columns'
    median standard deviation to a squared distance, and a new row takes each category that is
    commonest among its source's neighbours. Passthrough and time columns stay out of the distance
    and come from the source row. A column of vectors of one length is interpolated too, and is
    scaled as one column.

    Parameters
    ----------
    sampler : sampler
        One of gpuimb's samplers, or your own that defines `choose`.
    categorical : "auto", or column names, positions or a mask
        Text, categorical and boolean columns always count as categories. Name others, such as
        integer codes, here.
    passthrough : "auto", or column names, positions or a mask, or None
        Columns, such as ids, that stay out of the distance. A new row copies them from its source.
        "auto" takes each column of whole numbers whose name ends in the word "id", or that never
        repeats among 100 rows or more, and a warning names them. None or [] takes none.
    scale : bool, "robust" or "rank"
        How to put the numeric columns on a common scale, for the search only. True divides each by
        its standard deviation. "robust" goes by its quartiles, which a few huge values do not sway.
        "rank" uses each value's rank in its column, which suits heavy tails such as amounts of
        money.
    missing : "raise" or "ignore"
        With "ignore", a missing number stands at its column's centre for the search only, and a
        missing category is one more category. A new row lacks the values that its source lacks, and
        keeps its source's value where the partner's is missing.

    Attributes
    ----------
    sampler_ : sampler
        The fitted sampler.
    numeric_features_ : ndarray
        The positions of the numeric columns.
    categorical_features_ : ndarray
        The positions of the categorical columns.
    passthrough_features_ : ndarray
        The positions of the columns that are passed through.

    >>> from gpuimb.over_sampling import SMOTE
    >>> X = [[101, 0.0, "a"], [102, 1.0, "a"], [103, 2.0, "b"], [104, 8.0, "c"], [105, 9.0, "c"]]
    >>> sampler = TableSampler(SMOTE(k_neighbors=1, random_state=0), passthrough=[0])
    >>> sampler.fit_resample(X, [0, 0, 0, 1, 1])[0][-1]
    [104, 8.59..., 'c']
    """

    _rules: ClassVar = {
        "categorical": _COLUMNS,
        "passthrough": _COLUMNS | rules.NONE,
        "scale": rules.BOOLEAN | rules.one_of("robust", "rank"),
        "missing": rules.one_of("raise", "ignore"),
    }

    def __init__(
        self,
        sampler: Estimator,
        *,
        categorical: Any = "auto",
        passthrough: Any = "auto",
        scale: bool | str = False,
        missing: str = "raise",
    ) -> None:
        self.sampler = sampler
        self.categorical = categorical
        self.passthrough = passthrough
        self.scale = scale
        self.missing = missing

    @property
    def _sampling_type(self) -> Action:  # type: ignore[override]
        return tags_of(self.sampler).action

    def _read_y(self, y: PerRow, n_rows: int) -> ReadY:
        rules.check_parameters(self.sampler)
        self.sampler_: BaseSampler = clone(self.sampler)
        return self.sampler_._read_y(y, n_rows)

    def _pairs(self, sizes: list[int], targets: dict[int, int]) -> float:
        return float(self.sampler._pairs(sizes, targets))

    def _set_targets(
        self, classes: Array, sizes: list[int], codes: Any, overall: Any = None
    ) -> dict[int, int]:
        if tags_of(self).y_kind == "classes":  # as a step of another sampler, it reads no y
            self.sampler_ = clone(self.sampler)
        rules.check_parameters(self.sampler_)
        targets: dict[int, int] = self.sampler_._set_targets(classes, sizes, codes, overall)
        self.sampling_strategy_ = getattr(self.sampler_, "sampling_strategy_", None)
        return targets

    @trusted
    def choose(self, data: Data, targets: dict[int, int]) -> Recipe:
        recipe = chosen_by(self.sampler_, data, targets)
        data.explained.update(targets)  # the sampler has said where it fell short
        return recipe

    def _passed(self, X: Container, spoken_for: list[int]) -> list[int]:
        if not (isinstance(self.passthrough, str) and self.passthrough == "auto"):
            return (
                []
                if self.passthrough is None
                else columns_named(X, self.passthrough, "passthrough")
            )
        if ids := id_columns(X, spoken_for):
            warn(
                f"TableSampler takes {listed(list(map(X.column_title, ids)))} for ids, so new rows "
                "copy them from their sources. To settle that, give passthrough a list, even []."
            )
        return ids

    def _sort_columns(
        self, X: Container, left_out: Collection[int]
    ) -> tuple[Sequence[int], list[int]]:
        automatic = isinstance(self.categorical, str) and self.categorical == "auto"
        named = [] if automatic else columns_named(X, self.categorical, "categorical")
        passed = self._passed(X, [*named, *left_out])
        if both := [X.column_title(j) for j in named if j in passed]:
            raise ValueError(f"categorical and passthrough both have {listed(both)}. Choose one.")
        unnamed = all_but(X, [*passed, *left_out, *named])
        categorical = sorted({*named, *columns_of_kind(X, CATEGORY_KINDS, unnamed)} - {*left_out})
        numeric = columns_of_kind(X, ("number", "vector"), unnamed)
        if unusable := [X.column_title(j) for j in columns_of_kind(X, ["other"], unnamed)]:
            raise ValueError(
                f"X has values that are not numbers, categories or times in {listed(unusable)}. "
                "List such columns in passthrough."
            )
        if not numeric and not categorical:
            raise ValueError(
                "Every column is passed through. Give passthrough a list that leaves one to "
                "measure."
            )
        rest = [*categorical, *passed, *left_out, *columns_of_kind(X, ["time"], unnamed)]
        self.numeric_features_ = np.delete(np.arange(X.n_columns), rest)
        self.categorical_features_ = np.array(categorical, np.int64)
        self.passthrough_features_ = np.setdiff1d(rest, categorical).astype(np.int64)
        return numeric, categorical

    def _features_of(
        self, X: Container, left_out: Collection[int] = ()
    ) -> tuple[Features | None, Layout]:
        if tags_of(self).reads == "nothing":
            return None, Layout()
        check_table(X)
        numeric, categorical = self._sort_columns(X, left_out)
        has_missing = self.missing == "ignore"
        fix = None if has_missing else "Fill or drop them, or set missing='ignore'"
        features, layout, _ = table_features(
            X, numeric, categorical, has_missing=has_missing, missing_category_fix=fix
        )
        features = features._replace(needs_source=has_missing or len(numeric) < X.n_columns)
        if not (numeric and (categorical or has_missing or self.scale)):
            return features, layout
        widths = X.widths(numeric)
        n, unit = features.n_numeric, np.ones(features.stored.shape[1])
        if self.scale == "rank":
            unit[:n] = np.repeat(np.sqrt(widths), widths)
            ranks = Ranks.of(features.stored, n)
            return features._replace(
                ranks=ranks, fill=0 * unit, unit=unit, needs_source=True
            ), layout
        mean, spread = moments(features.stored)
        if self.scale == "robust":
            mean, spread = quartile_units(features.stored, n, spread)
        by_column = np.hypot.reduceat(spread[:n], np.cumsum(widths) - widths)
        if self.scale:
            unit[:n] = np.repeat(np.where(by_column > 0, by_column, 1.0), widths)
        elif by_column.any():
            penalty = float(np.median(by_column[by_column > 0])) ** 2
            features = features._replace(metric=features.metric._replace(penalty=penalty))
        if has_missing or self.scale:
            features = features._replace(fill=mean, unit=unit)
        return features, layout

    def __sklearn_tags__(self) -> TagsOfSampler:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.allow_nan = True, self.missing == "ignore"
        return tags
