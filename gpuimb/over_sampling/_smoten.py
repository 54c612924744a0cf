"""SMOTE for nominal features."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning
from sklearn.preprocessing import OrdinalEncoder
from sklearn.utils import check_random_state

from gpuimb._core.arrays import Array
from gpuimb._core.recipe import Block
from gpuimb._core.tags import TagsOfSampler
from gpuimb._core.text import listed
from gpuimb._core.types import NeighbourChoice, Seed, Strategy
from gpuimb._core.votes import modal_slot
from gpuimb._core.warn import warn
from gpuimb.extend import Blend, Data, TableColumns
from gpuimb.over_sampling._categorical import CategoricalSMOTE
from gpuimb.over_sampling._family import Deficit


def _is_continuous(levels: Array) -> bool:
    return (
        len(levels) > 20
        and all(isinstance(v, float) for v in levels.tolist())
        and bool((levels % 1).any())
    )


class SMOTEN(CategoricalSMOTE):
    """SMOTE for tables of categories only (Chawla et al., 2002).

    Distance is the value difference metric. A new row takes, in each column, the category that is
    commonest among a random row and its neighbours; a tie goes to the first in sorted order.

    Resampling before a split or a search leaks test rows into training. Use a pipeline:
    `gpuimb.pipeline.make_pipeline(SMOTEN(), classifier)`.

    Parameters
    ----------
    categorical_encoder : encoder or None
        The template for `categorical_encoder_`, kept for imbalanced-learn's callers. It does not
        affect the rows.
    sampling_strategy : str, float, dict or callable
        Which classes grow, and to what size. "auto" (or "not majority"), "minority", "not minority"
        and "all" name classes, which grow to the size of the largest. A float in (0, 1] raises each
        class to at least that share of the largest. A dict maps a label to the size wanted, and a
        function of y returns such a dict.
    random_state : int, RandomState or None
        The seed. The same int gives the same rows on every back end.
    k_neighbors : int or neighbours object
        How many nearest rows of its class vote, with the source, on each category of a new row. An
        object only supplies its `n_neighbors`, less one for the row itself.
    ensure_counts : bool
        End every class exactly on its target. With a warning, this lowers the number of neighbours
        for a tiny class and leaves alone a class that is already past its target. Without it, both
        are errors.

    Attributes
    ----------
    categorical_encoder_ : estimator
        An encoder fitted on the categories, when it is first read.
    nn_k_ : estimator
        The settings of the search for partners, as an unfitted scikit-learn object.

    >>> SMOTEN(k_neighbors=1).fit_resample([["a"], ["a"], ["b"], ["c"], ["c"]], [0, 0, 0, 1, 1])[0]
    [['a'], ['a'], ['b'], ['c'], ['c'], ['c']]
    """

    def __init__(
        self,
        categorical_encoder: Any = None,
        *,
        sampling_strategy: Strategy = "auto",
        random_state: Seed = None,
        k_neighbors: NeighbourChoice = 5,
        ensure_counts: bool = False,
    ) -> None:
        super().__init__(
            sampling_strategy=sampling_strategy,
            random_state=random_state,
            k_neighbors=k_neighbors,
            ensure_counts=ensure_counts,
        )
        self.categorical_encoder = categorical_encoder

    def _default_encoder(self) -> Any:
        return OrdinalEncoder(dtype=np.int32)

    def _categorical_columns(self, columns: TableColumns) -> list[int]:
        if columns.is_sparse:
            warnings.warn(
                "SMOTEN holds a code for every cell, zeros included, so sparse input saves it "
                "no memory.",
                DataConversionWarning,
                stacklevel=6,
            )
        return columns.positions

    def _note_levels(self, levels: list[tuple[str, Array]]) -> None:
        if continuous := [name for name, values in levels if _is_continuous(values)]:
            warn(
                f"SMOTEN takes every value for a category, and {listed(continuous)} holds many "
                "different fractions. For numbers use SMOTE, and for a mix SMOTENC."
            )
        super()._note_levels(levels)

    def _prepare(self, data: Data, deficits: list[Deficit]) -> Data:
        if data.features.n_numbers:
            raise ValueError("SMOTEN takes categorical columns only. Use SMOTE or SMOTENC.")
        return data.by_value_difference()

    def _grow(self, deficit: Deficit, measured: Data) -> list[Block]:  # type: ignore[override]
        data, xp, rows = deficit.data, deficit.data.xp, deficit.rows
        neighbours = measured.search.nearest(rows, rows, deficit.k).rows
        voters = xp.concatenate([rows[:, None], neighbours], axis=1)
        sources = xp.arange(len(rows))
        donors = [
            voters[sources, modal_slot(codes)] for codes in data.features.categories_of(voters)
        ]
        drawn = check_random_state(self.random_state).randint(0, len(rows), deficit.n)
        which = data.xp.asarray(drawn)
        return [Blend(rows[which], donors=xp.stack(donors, axis=1)[which])]

    def __sklearn_tags__(self) -> TagsOfSampler:
        tags = super().__sklearn_tags__()
        tags.sampler_tags.missing_categories = False
        return tags
