"""The search in plain NumPy, for inputs too small to repay a compiler."""

import numpy as np

from cpu_fallback.question import Advance, Array, Found, Kind, Metric, Question, Tile
from cpu_fallback.threads import spans

_CELLS = 2**16  # per temporary array


def paired_distances(first: Array, second: Array, metric: Metric) -> Array:
    """The defining squared distance between float64 rows, broadcast over the leading axes."""
    terms = np.abs(first - second)
    n_numeric = terms.shape[-1] - metric.n_codes
    numeric = terms[..., :n_numeric]
    if metric.group > 1:
        runs = numeric.reshape(*numeric.shape[:-1], -1, metric.group)
        numeric = np.cumsum(runs, axis=-1)[..., -1]
    # Unlike sum, cumsum adds strictly in column order.
    total = np.cumsum(numeric * numeric, axis=-1)[..., -1] if n_numeric else 0.0
    if metric.n_codes:
        total = total + metric.penalty * np.count_nonzero(terms[..., n_numeric:], axis=-1)
    return total


def fill_distance_table(first: Array, second: Array, metric: Metric, out: Array) -> None:
    if not metric.is_euclidean:
        for span in spans(len(first), max(1, _CELLS // max(second.size, 1))):
            out[span] = paired_distances(first[span, None], second, metric)
        return
    out[:], term = 0.0, np.empty_like(out)
    for ours, theirs in zip(first.T.copy(), second.T.copy(), strict=True):
        out += np.square(np.subtract(ours[:, None], theirs, out=term), out=term)


class PlainIndex:
    """A float64 matrix product bounds every distance; the few pairs left are measured."""

    def __init__(self, references: Tile, question: Question) -> None:
        self.question = question
        self.ids = references.ids
        self.values = references.values[references.rows].astype(np.float64)
        self.n_numeric = self.values.shape[1] - question.metric.n_codes
        self.centre = self.values[:, : self.n_numeric].mean(axis=0)
        self.centred, self.norms = self._centred(self.values)

    def _centred(self, values: Array) -> tuple[Array, Array]:
        centred = values[:, : self.n_numeric] - self.centre
        return centred, np.einsum("ij,ij->i", centred, centred)

    def scan(self, queries: Tile, found: Found, advance: Advance) -> None:
        for span in spans(len(queries.rows), max(1, _CELLS // max(self.values.shape))):
            values = queries.values[queries.rows[span]].astype(np.float64)
            part = found.part(span)
            query, reference = self._candidates(values, queries.ids[span], part)
            keys = np.empty(len(query))
            for pairs in spans(len(query), max(1, _CELLS // values.shape[1])):
                keys[pairs] = paired_distances(
                    values[query[pairs]], self.values[reference[pairs]], self.question.metric
                )
            if self.question.kind == Kind.FARTHEST:
                keys = -keys
            self._record(part, query, keys, self.ids[reference])
        advance(len(queries.rows))

    def _candidates(self, values: Array, ids: Array, found: Found) -> tuple[Array, Array]:
        kind, k, _, metric = self.question
        centred, norms = self._centred(values)
        rounding = (self.n_numeric + 16) * 2.0**-51
        low = (-2.0 * centred) @ self.centred.T
        low += self.norms * (1 - rounding)
        low += (norms * (1 - rounding) - 1e-300)[:, None]
        itself, bound = ids[:, None] == self.ids, found.keys[:, -1]
        if kind != Kind.COUNT:
            high = low + self.norms * (2 * rounding)
            high += (norms * (2 * rounding) + 2e-300)[:, None]
            if not metric.is_euclidean:
                high = (high * metric.group + metric.n_codes * metric.penalty) * (1 + 1e-9)
            if kind == Kind.FARTHEST:
                low, high = -high, -low
            if k < len(self.ids):
                high[itself] = np.inf
                kth = high.min(axis=1) if k == 1 else np.partition(high, k - 1, axis=1)[:, k - 1]
                bound = np.minimum(bound, kth)
        return divmod(np.flatnonzero((low <= bound[:, None]) & ~itself), len(self.ids))

    def _record(self, found: Found, query: Array, keys: Array, ids: Array) -> None:
        n, k = len(found.keys), self.question.k
        if self.question.kind == Kind.COUNT:
            radius, last = found.keys[query, 0], found.ids[query, 0]
            inside = (keys < radius) | ((keys == radius) & (ids < last))
            found.counts[:] = np.minimum(found.counts + np.bincount(query[inside], minlength=n), k)
            return
        sizes = np.bincount(query, minlength=n) + k
        keys = np.concatenate([found.keys.ravel(), keys])
        ids = np.concatenate([found.ids.ravel(), ids])
        order = np.lexsort((ids, keys, np.concatenate([np.repeat(np.arange(n), k), query])))
        best = order[(np.cumsum(sizes) - sizes)[:, None] + np.arange(k)]
        found.keys[:], found.ids[:] = keys[best], ids[best]
