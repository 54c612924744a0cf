"""The defining distance in plain NumPy, and tables of it."""

from typing import Any

import numpy as np
from scipy import sparse

from cpu_fallback.request import Array, Metric, Rows
from cpu_fallback.threads import spans

CELLS = 2**16  # per temporary array


def _between(first: Array, second: Array, metric: Metric) -> Array:
    """The squared distances between float64 rows, broadcast over the leading axes."""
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
    return np.asarray(total)


def paired_distances(first: Any, i: Array, second: Any, j: Array, metric: Metric) -> Array:
    """The squared distances from `first[i]` to `second[j]`, which are both dense or both CSR."""
    keys, is_sparse = np.empty(len(i)), sparse.issparse(first)
    width = first.size // first.shape[0] + 1
    for span in spans(len(i), max(1, CELLS * (16 if is_sparse else 1) // width)):
        ends = first[i[span]], second[j[span]]
        if is_sparse:  # the product adds a row's stored values in order
            keys[span] = (ends[0] - ends[1]).power(2) @ np.ones(first.shape[1])
        else:
            keys[span] = _between(*ends, metric)
    return keys


def _distinct(rows: Array) -> tuple[Array, Array]:
    whole = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}")[:, 0]
    _, first, inverse = np.unique(whole, return_index=True, return_inverse=True)
    return rows[first], inverse


def _fill_by_levels(first: Array, second: Array, metric: Metric, out: Array) -> None:
    """A run of shares stands for a category's level, and few of those are distinct."""
    for run_of_columns in spans(first.shape[1], metric.group):
        (ours, i), (theirs, j) = (_distinct(rows[:, run_of_columns]) for rows in (first, second))
        table = np.empty((len(ours), len(theirs)))
        for span in spans(len(ours), max(1, CELLS // theirs.size)):
            table[span] = _between(ours[span, None], theirs, metric)
        out += table[:, j][i]


def _fill(first: Array, second: Array, metric: Metric, out: Array) -> None:
    out[:] = 0.0
    if metric.group > 1:
        _fill_by_levels(first, second, metric, out)
        return
    n_numeric, columns = first.shape[1] - metric.n_codes, second.T.copy()
    for span in spans(len(first), max(1, CELLS // 2 // max(len(second), 1))):
        part, term = out[span], np.empty_like(out[span])
        for ours, theirs in zip(first[span, :n_numeric].T, columns, strict=False):
            part += np.square(np.subtract(ours[:, None], theirs, out=term), out=term)
        if metric.n_codes:
            differ = first[span, None, n_numeric:] != second[:, n_numeric:]
            part += metric.penalty * differ.sum(axis=2)


def _dense_pair(first: Rows, second: Rows) -> list[Array]:
    parts = [rows.source[rows.positions] for rows in (first, second)]
    if sparse.issparse(first.source):  # columns that are empty in all these rows add nothing
        used = np.unique(np.concatenate([[0], *(part.indices for part in parts)]))
        parts = [part[:, used].toarray() for part in parts]
    return [np.ascontiguousarray(part, np.float64) for part in parts]


def squared_distances(first: Rows, second: Rows, metric: Metric) -> Array:
    """The exact table between two small sets of rows."""
    out = np.empty((len(first.ids), len(second.ids)))
    ours, theirs = _dense_pair(first, second)
    _fill(ours, theirs, metric, out)
    return out
