"""SMOTE for nominal features."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning
from sklearn.preprocessing import OrdinalEncoder
from sklearn.utils import check_random_state

from cpu_fallback.request import Metric
from gpuimb._core.arrays import Array, device_of, move, tally
from gpuimb._core.recipe import Blend, Block, Layout
from gpuimb._core.text import listed
from gpuimb._core.warn import warn
from gpuimb._inputs.features import Features, check_table
from gpuimb._inputs.tables import table_features
from gpuimb._sampling.data import Data
from gpuimb._sampling.votes import modal_slot
from gpuimb.containers import Container
from gpuimb.over_sampling._categorical import CategoricalSMOTE
from gpuimb.over_sampling._family import Deficit, neighbours_categories


def _is_continuous(levels: Array) -> bool:
    return (
        len(levels) > 20
        and all(isinstance(v, float) for v in levels.tolist())
        and bool((levels % 1).any())
    )


def _class_shares(table: Array, offsets: Array, codes: Array) -> Array:
    device = device_of(codes)
    return move(table, device)[codes.astype(np.int64) + move(offsets, device)].reshape(
        len(codes), -1
    )


def _class_counts(offsets: Array, n_classes: int, n_cells: int, codes: Array, own: Array) -> Array:
    levels = codes.astype(np.int64) + move(offsets, device_of(codes))
    return tally((levels * n_classes + own[:, None]).ravel(), n_cells)


def _value_difference_features(data: Data) -> Features:
    """Each code as its level's share in each class. Summing a column's absolute differences
    before squaring then gives the value difference metric."""
    matrix, n_classes = data.features.stored, len(data.classes)
    sizes = np.array(data.features.n_levels)
    offsets, n_cells = np.cumsum(sizes) - sizes, int(sizes.sum()) * n_classes
    counts = matrix.totals(partial(_class_counts, offsets, n_classes, n_cells), data.codes)
    table = counts.reshape(-1, n_classes)
    table = table / np.maximum(table.sum(axis=1, keepdims=True), 1)
    shares = partial(_class_shares, move(table, matrix.device), move(offsets, matrix.device))
    view = matrix.mapped(shares, matrix.shape[1] * n_classes, np.float64)
    return Features(view, (), Metric(group=n_classes))


class SMOTEN(CategoricalSMOTE):
    """SMOTE for tables of categories only (Chawla et al., 2002).

    Distance is the value difference metric. A new row takes, in each column, the category that is
    commonest among a random row and its neighbours; a tie goes to the first in sorted order.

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
        How many nearest rows of its class vote, with the seed, on each category of a new row. An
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
        sampling_strategy: Any = "auto",
        random_state: Any = None,
        k_neighbors: Any = 5,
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

    def _features_of(self, X: Container) -> tuple[Features, Layout]:
        check_table(X)
        if X.is_sparse:
            warnings.warn(
                "SMOTEN holds a code for every cell, zeros included, so sparse input saves it "
                "no memory.",
                DataConversionWarning,
                stacklevel=5,
            )
        fix = "Fill them with a category of their own"
        features, layout, levels = table_features(
            X, [], range(X.n_columns), missing_category_fix=fix
        )
        if continuous := [X.label_of(j) for j, found in enumerate(levels) if _is_continuous(found)]:
            warn(
                f"SMOTEN takes every value for a category, and {listed(continuous)} holds many "
                "different fractions. For numbers use SMOTE, and for a mix SMOTENC."
            )
        self._remember(levels)
        return features, layout

    def _prepare(self, data: Data, needed: bool) -> Data:
        if data.features.n_numeric:
            raise ValueError("SMOTEN takes categorical columns only. Use SMOTE or SMOTENC.")
        return data.with_features(_value_difference_features(data))

    def _grow(self, deficit: Deficit, measured: Data) -> list[Block]:  # type: ignore[override]
        data, xp, rows = deficit.data, deficit.data.xp, deficit.rows
        neighbours = measured.search.nearest(rows, rows, deficit.k).rows
        voters = xp.concatenate([rows[:, None], neighbours], axis=1)
        seeds = xp.arange(len(rows))
        donors = [voters[seeds, modal_slot(codes)] for codes in neighbours_categories(data, voters)]
        drawn = check_random_state(self.random_state).randint(0, len(rows), deficit.n)
        which = data.backend.asarray(drawn)
        return [Blend(rows[which], donors=xp.stack(donors, axis=1)[which])]
