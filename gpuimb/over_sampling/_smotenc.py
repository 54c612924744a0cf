"""SMOTE for nominal and continuous features."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import check_random_state

from gpuimb._core import rules
from gpuimb._core.arrays import Array, stable_argsort, to_host
from gpuimb._core.recipe import Block
from gpuimb._core.types import NeighbourChoice, Seed, Strategy
from gpuimb._core.votes import is_most_common
from gpuimb.extend import Data, TableColumns
from gpuimb.over_sampling._categorical import CategoricalSMOTE
from gpuimb.over_sampling._family import Deficit


class SMOTENC(CategoricalSMOTE):
    """SMOTE for tables with both numbers and categories (Chawla et al., 2002).

    Each differing category adds the square of the class's median standard deviation to a squared
    distance. A new row takes each category that is commonest among its source's neighbours.

    Resampling before a split or a search leaks test rows into training. Use a pipeline:
    `gpuimb.pipeline.make_pipeline(SMOTENC(...), classifier)`.

    Parameters
    ----------
    categorical_features : "auto", or column names, positions or a mask
        Which columns are categories. "auto" takes the text, categorical and boolean columns. A
        missing value counts as one more category.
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
        A new row's partner is drawn from this many nearest rows of its source's class. An object
        such as scikit-learn's `NearestNeighbors` counts the row itself, so its `n_neighbors` is one
        more.
    ensure_counts : bool
        End every class exactly on its target. With a warning, this lowers the number of neighbours
        for a tiny class and leaves alone a class that is already past its target. Without it, both
        are errors.

    Attributes
    ----------
    categorical_features_ : ndarray
        The positions of the categorical columns.
    continuous_features_ : ndarray
        The positions of the numeric columns.
    median_std_ : dict
        For each label that grew, the median standard deviation of its numeric columns.
    categorical_encoder_ : estimator
        An encoder fitted on the categories, when it is first read.
    nn_k_ : estimator
        The settings of the search for partners, as an unfitted scikit-learn object.
    n_features_ : int
        The number of columns in X.

    >>> X = [[0.0, "a"], [1.0, "b"], [2.0, "a"], [8.0, "c"], [9.0, "c"]]
    >>> SMOTENC([1], k_neighbors=1).fit_resample(X, [0, 0, 0, 1, 1])[0][-1][1]
    'c'
    """

    _rules: ClassVar = {"categorical_features": rules.one_of("auto") | rules.SEQUENCE}

    def __init__(
        self,
        categorical_features: Any,
        *,
        categorical_encoder: Any = None,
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
        self.categorical_features = categorical_features
        self.categorical_encoder = categorical_encoder

    def _default_encoder(self) -> Any:
        return OneHotEncoder(handle_unknown="ignore")

    def _categorical_columns(self, columns: TableColumns) -> list[int]:
        if isinstance(self.categorical_features, str):
            categorical = columns.of_categories()
        else:
            categorical = columns.named(self.categorical_features, "categorical_features")
        numeric = [j for j in columns.positions if j not in categorical]
        _check_mixed(len(numeric), len(categorical))
        self.n_features_ = len(columns.positions)
        self.categorical_features_ = np.array(categorical)
        self.continuous_features_ = np.array(numeric)
        return categorical

    def _prepare(self, data: Data, deficits: list[Deficit]) -> None:
        _check_mixed(data.features.n_numbers, data.features.n_categories)
        self.median_std_: dict[Any, float] = {}

    def _grow(self, deficit: Deficit, shared: None) -> list[Block]:
        data = deficit.data
        median_std = float(np.median(data.features.moments(deficit.rows, as_searched=True)[1]))
        self.median_std_[data.classes[deficit.code]] = median_std
        return super()._grow(replace(deficit, data=data.weighted(penalty=median_std**2)), shared)

    def _donors(self, data: Data, neighbours: Array, which: Array) -> Array:
        """Ties are broken at random for each new row, by imbalanced-learn's draws."""
        xp, rng, donors = data.xp, check_random_state(self.random_state), []
        for codes in data.features.categories_of(neighbours):
            order = stable_argsort(codes)
            codes, rows = (
                xp.take_along_axis(table, order, axis=1) for table in (codes, neighbours)
            )
            tied = is_most_common(codes)
            tied[:, 1:] &= codes[:, 1:] != codes[:, :-1]
            n_tied = tied.sum(axis=1)
            choice = _first_in_one_shuffle(to_host(n_tied[which]), rng)
            starts = (xp.cumsum(n_tied) - n_tied)[which]
            donors.append(rows[tied][starts + data.xp.asarray(choice)])
        return xp.stack(donors, axis=1)


def _first_in_one_shuffle(sizes: Array, rng: np.random.RandomState) -> Array:
    """Shuffle all groups' members together, and say which member of each group comes first."""
    shuffled, starts = rng.permutation(int(sizes.sum())), np.cumsum(sizes) - sizes
    place = np.empty_like(shuffled)
    place[shuffled] = np.arange(len(shuffled))
    return shuffled[np.minimum.reduceat(place, starts)] - starts


def _check_mixed(n_numeric: int, n_categorical: int) -> None:
    if not n_numeric:
        raise ValueError("SMOTENC needs a numeric column, and all are categorical. Use SMOTEN.")
    if not n_categorical:
        raise ValueError(
            "SMOTENC found no categorical column. Name them in categorical_features, or use SMOTE."
        )
