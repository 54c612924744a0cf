"""X's values, for the methods that need more than distances."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import RandomState

from gpuimb._core.arrays import Array, cast, move_sparse, spans, to_host
from gpuimb._core.recipe import Block, Recipe, Take, Values
from gpuimb._core.votes import is_most_common
from gpuimb._inputs.features import Features
from gpuimb._inputs.scaling import moments, spread_as_numpy_has_it
from gpuimb._inputs.tables import category_codes
from gpuimb.backend.base import Backend
from gpuimb.backend.building.noise import normals, skipped_over
from gpuimb.backend.building.room import check_fits
from gpuimb.backend.matrix import Matrix


def _as_column(function: Callable[[Array], Array], values: Array) -> Array:
    return function(values)[:, None]


class FeatureValues:
    """Reads X's values, wherever they are. Get one from `data.features`.

    A row is its numbers, in X's units and with NaN where one is missing, and then a code for each
    of its categories.

    Attributes
    ----------
    n_numbers : int
        How many numbers a row has.
    n_categories : int
        How many categories a row has.
    is_sparse : bool
        Whether X is sparse.
    needs_source : bool
        Whether a new row must start from a real one, for its ids, categories or missing values.
    """

    def __init__(self, backend: Backend, features: Features) -> None:
        self._backend, self._features, self._stored = backend, features, features.stored
        self.n_numbers, self.n_categories = features.n_numeric, features.metric.n_codes
        self.is_sparse, self.needs_source = features.stored.is_sparse, features.needs_source

    @property
    def units(self) -> Array:
        """What the search divides each number by, on the host."""
        unit = self._features.unit
        return np.ones(self.n_numbers) if unit is None else unit[: self.n_numbers]

    def _matrix(self, columns: Array | None) -> Matrix:
        return self._stored if columns is None else self._stored.with_columns(columns)

    def of(self, rows: Array, columns: Array | None = None) -> Array:
        """Some rows as a table. Too many for this process are refused, with their size."""
        matrix = self._matrix(columns)
        size = len(rows) * matrix.shape[1] * matrix.dtype.itemsize
        check_fits(f"Reading {len(rows):,} rows", size, self._backend.device, "Use fewer")
        return self._backend.fetch(matrix, rows)

    def hold(self, rows: Array) -> None:
        """Say that these ascending rows come next, which spares a pass over a file or a cluster."""
        if self._features.hold is not None:
            self._features.hold(to_host(rows))

    def per_row(self, function: Callable[[Array], Array], columns: Array | None = None) -> Array:
        """A number for every row, from `function(table)`, which runs where the rows are."""
        view = self._matrix(columns).mapped(partial(_as_column, function), 1, np.float64)
        return self._backend.fetch(view, slice(0, len(view)))[:, 0]

    def shares_set(self, rows: Array) -> Array:
        """For each column, the share of these rows in which it is not zero, on the host."""
        csr = move_sparse(self._stored.gather_sparse(rows), None)
        return np.bincount(csr.indices, minlength=csr.shape[1]) / len(rows)

    def moments(self, rows: Array, *, as_searched: bool = False) -> tuple[Array, Array]:
        """Each number's mean and standard deviation in these rows, alike on every back end."""
        own = self._features.resampled(Recipe([Take(rows)], self._backend.device))
        mean, spread = moments(own.searched() if as_searched else own.stored)
        return mean[: self.n_numbers], spread[: self.n_numbers]

    def categories_of(self, neighbours: Array) -> list[Array]:
        """From a table of row numbers, a table of codes for each category."""
        xp = self._backend.xp
        rows = xp.unique(neighbours)
        codes = self._backend.fetch(category_codes(self._features), rows).astype(np.int32)
        places = xp.searchsorted(rows, neighbours)
        return [codes[:, column][places] for column in range(codes.shape[1])]

    def commonest(self, neighbours: Array) -> Array | None:
        """Donors: in each row of neighbours, the first with each commonest category, if any."""
        if not self.n_categories:
            return None
        xp = self._backend.xp
        slots = [is_most_common(codes).argmax(axis=1) for codes in self.categories_of(neighbours)]
        return xp.take_along_axis(neighbours, xp.stack(slots, axis=1), axis=1)

    def noise(self, keys: Array) -> Array:
        """The standard normal numbers that a `Noise` block adds for these keys, a row for each."""
        return normals(keys, range(self.n_numbers))

    def jittered(self, source: Array, among: Array, factor: float, rng: RandomState) -> Block:
        """New rows: `source`'s plus `rng.randn` times `factor` of the deviations `among` rows."""
        backend, features, width = (
            self._backend,
            self._features._replace(ranks=None),
            self.n_numbers,
        )
        spread = spread_as_numpy_has_it(backend, features.searched(), among)[:width]
        scale = factor * (spread if features.unit is None else spread * self.units)
        stored = self._stored
        if stored.reads_again and factor:  # the new rows may be as many as X's
            return skipped_over(rng, source, scale)
        size = len(source) * width * stored.dtype.itemsize
        check_fits("Noise for every new row", size, backend.device, "Ask for fewer")
        values = backend.xp.empty((len(source), width), stored.dtype)
        for span in spans(len(source), max(1, 2**21 // stored.shape[1])):
            noise = backend.asarray(rng.randn(span.stop - span.start, width) * scale)
            start = cast(backend.fetch(stored, source[span])[:, :width], np.float64)
            values[span] = cast(noise + start, stored.dtype)
        return Values(source, values) if factor else Take(source)
