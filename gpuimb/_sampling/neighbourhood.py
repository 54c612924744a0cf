"""A sampler's neighbours parameter: a number for our own search, or the user's own object."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from cpu_fallback.request import NO_ROW
from gpuimb._core.accel import real_class
from gpuimb._core.arrays import Array, spans, stable_argsort, to_host
from gpuimb._core.types import Estimator
from gpuimb._core.votes import mode
from gpuimb._interop.estimators import as_array
from gpuimb._interop.in_codes import in_codes
from gpuimb._sampling.data import Data
from gpuimb._sampling.inner_models import refuse_distributed, rows_for
from gpuimb.backend.search import Neighbours, Search

_SAMPLE_ROWS = 4096


def our_metric(estimator: Estimator) -> str | None:
    """The metric by which our search gives what this scikit-learn object is meant to, if any."""
    if real_class(type(estimator)) not in map(real_class, (NearestNeighbors, KNeighborsClassifier)):
        return None
    if getattr(estimator, "weights", None) not in (None, "uniform") or estimator.metric_params:
        return None
    if estimator.metric in ("euclidean", "l2") or (estimator.metric, estimator.p) == (
        "minkowski",
        2,
    ):
        return "euclidean"
    return "cosine" if estimator.metric == "cosine" else None


def neighbours_object(parameter: Any, extra: int) -> Any:
    if isinstance(parameter, Integral):
        return real_class(NearestNeighbors)(n_neighbors=int(parameter) + extra)
    return clone(parameter)


class Neighbourhood:
    """Neighbours by a sampler's own parameters: a number for gpuimb's search, or a user's object.

    Parameters
    ----------
    name : str
        The parameter's name, for messages.
    parameter : int or neighbours object
        Its value.
    metric : "euclidean" or "cosine"
        The sampler's `metric`.
    extra : 0 or 1
        1 if an object's `n_neighbors` counts the row itself, as in imbalanced-learn's SMOTE.

    Attributes
    ----------
    k : int
        The number of neighbours.
    estimator : estimator
        The settings, as an unfitted scikit-learn object.
    is_ours : bool
        Whether gpuimb's search gives what the parameter asks for, and so answers.
    """

    def __init__(self, name: str, parameter: Any, metric: str, extra: int = 1) -> None:
        self.name = name
        self.estimator = neighbours_object(parameter, extra)
        self.k = int(self.estimator.n_neighbors) - extra
        if metric == "cosine":
            if our_metric(self.estimator) is None:
                raise ValueError(
                    f"metric='cosine' is set, but {name} is an object with a search of its own. "
                    f"Give {name} a number, or leave metric out."
                )
            self.estimator.set_params(metric=metric)
        self.metric = our_metric(self.estimator)
        self.is_ours = self.metric is not None
        if self.k < 1:
            raise ValueError(
                f"{name}'s n_neighbors counts the row itself, which leaves no other. Raise it."
            )

    def search_of(self, data: Data) -> Search:
        """The search that answers, if `is_ours`."""
        return data.search_by(self.metric or "euclidean")

    def require(self, available: int, what: str, k: int | None = None) -> None:
        """Raise a ValueError if so many rows, described by `what`, are too few."""
        if available < (k or self.k):
            raise ValueError(
                f"{self.name}={k or self.k} needs that many {what}, but there are only "
                f"{available}. Lower {self.name}."
            )

    def nearest(
        self,
        data: Data,
        queries: Array,
        references: Array,
        k: int | None = None,
        *,
        keep_self: bool = False,
    ) -> Neighbours:
        """Each query's nearest references."""
        k = self.k if k is None else k
        if self.is_ours:
            found = self.search_of(data).nearest(queries, references, k, keep_self=keep_self)
            return self._in_metric(found)
        asked = k if keep_self else min(k + 1, len(references))
        found = self._ask(data, queries, references, asked)
        if asked == k:
            return found
        slots = stable_argsort(found.rows == queries[:, None])[:, :k]
        return Neighbours(*(data.xp.take_along_axis(array, slots, axis=1) for array in found))

    def in_class(self, data: Data, code: int) -> Neighbours:
        """For each row of a class, its nearest in that class. Too small a class is explained."""
        self.require(data.sizes[code] - 1, f"other rows of {data.name(code)}")
        return self.nearest(data, rows := data.rows_of(code), rows)

    def nearest_for_closest(
        self, data: Data, queries: Array, references: Array, share: float
    ) -> tuple[Array, Array]:
        """Squared distances, and the queries for which they are exact: about the closest `share`.

        The others' are lower bounds, because the search stops at a radius that a sample suggests.
        """
        search = self.search_of(data)
        sample = queries[:: max(1, len(queries) // _SAMPLE_ROWS)]
        reaches = to_host(search.nearest(sample, references, self.k, keep_self=True).squared[:, -1])
        radius = 1.01 * float(np.quantile(reaches, share))  # past the ties at that distance
        within = data.xp.full(len(queries), radius)
        found = search.nearest(queries, references, self.k, keep_self=True, within=within)
        is_found = found.rows != NO_ROW
        bounded = found._replace(squared=data.xp.where(is_found, found.squared, radius))
        return self._in_metric(bounded).squared, is_found[:, -1]

    def _in_metric(self, found: Neighbours) -> Neighbours:
        """Convert to the sampler's metric.

        A cosine distance is half the squared one searched by.
        """
        return found._replace(squared=found.squared**2 / 4) if self.metric == "cosine" else found

    def enemies(self, data: Data, queries: Array, references: Array, k: int) -> Neighbours:
        """The nearest among the references of other classes than each query's."""
        if self.is_ours:
            search = self.search_of(data)
            return self._in_metric(search.nearest_enemies(queries, references, k, data.codes))
        xp, own = data.xp, data.codes[queries]
        found = Neighbours(xp.zeros((len(queries), k)), xp.zeros((len(queries), k), np.int64))
        for code in to_host(xp.unique(own)).tolist():
            asking, others = own == code, references[data.codes[references] != code]
            answer = self._ask(data, queries[asking], others, n := min(k, len(others)))
            found.squared[asking, :n], found.rows[asking, :n] = answer
        return found

    def farthest(self, data: Data, queries: Array, references: Array) -> Neighbours:
        """Each query's farthest references, the farthest first."""
        if self.is_ours:
            return self._in_metric(self.search_of(data).farthest(queries, references, self.k))
        return self._ask(data, queries, references, len(references), slice(-1, -self.k - 1, -1))

    def classify(self, data: Data, queries: Array, references: Array) -> Array:
        """The class codes that the user's object predicts, or that its neighbours vote for."""
        if not hasattr(self.estimator, "predict"):
            return mode(data.codes[self.nearest(data, queries, references, keep_self=True).rows])
        predicted = self._fitted(data, references).predict(self._rows(data, queries))
        return data._backend.asarray(as_array(predicted).ravel())

    def _fitted(self, data: Data, references: Array) -> Any:
        fitted = in_codes(self.estimator, data.classes)
        labels = (to_host(data.codes[references]),) if hasattr(fitted, "predict") else ()
        fitted.fit(self._rows(data, references), *labels)
        return fitted

    def _rows(self, data: Data, rows: Array) -> Any:
        features = data._features
        if features.stored.is_distributed:
            raise refuse_distributed(self.estimator)
        values = rows_for(self.estimator, data._backend, features.searched(), rows)
        return features.one_hot(values) if features.metric.n_codes else values

    def _ask(
        self, data: Data, queries: Array, references: Array, k: int, slots: slice = slice(None)
    ) -> Neighbours:
        xp, fitted = data.xp, self._fitted(data, references)
        shape = len(queries), len(range(k)[slots])
        found = Neighbours(xp.empty(shape), xp.empty(shape, np.int64))
        for span in spans(len(queries), max(1, 2**22 // k)):
            answer = fitted.kneighbors(self._rows(data, queries[span]), n_neighbors=k)
            distances, positions = (
                data._backend.asarray(as_array(part).reshape(-1, k)[:, slots]) for part in answer
            )
            found.squared[span] = xp.square(distances.astype(np.float64))
            found.rows[span] = references[positions.astype(np.int64)]
        return found
