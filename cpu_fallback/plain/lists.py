"""Lists of (key, id), one a row, in NumPy."""

import numpy as np

from cpu_fallback.request import NO_ROW, Array, Found, Kind, Request


def row_starts(table: Array) -> Array:
    """Where each row of a table starts.

    Taking by flat position is faster than `take_along_axis`.
    """
    return np.arange(len(table))[:, None] * table.shape[1]


def in_order(keys: Array, ids: Array) -> tuple[Array, Array]:
    """Sorting by key alone is several times as fast, so only rows with ties are sorted by both."""
    starts = row_starts(keys)
    order = keys.argsort(axis=1) + starts
    ranked = keys.take(order)
    tied = np.flatnonzero((ranked[:, 1:] == ranked[:, :-1]).any(axis=1))
    order[tied] = np.lexsort((ids[tied], keys[tied])) + starts[tied]
    return ranked, ids.take(order)


def merge_lists(found: Found, keys: Array, ids: Array) -> None:
    """Merge sorted lists of the same length, and of other rows, into `found`."""
    old_keys, old_ids, k = found.keys, found.ids, keys.shape[1]
    blank = (old_ids[:, 0] == NO_ROW) & (keys[:, -1] <= old_keys[:, 0])
    both = np.flatnonzero(~blank & (ids[:, 0] != NO_ROW))
    merged = in_order(
        np.hstack([old_keys[both], keys[both]]), np.hstack([old_ids[both], ids[both]])
    )
    np.copyto(old_keys, keys, where=blank[:, None] & (ids != NO_ROW))
    np.copyto(old_ids, ids, where=blank[:, None])
    old_keys[both], old_ids[both] = (table[:, :k] for table in merged)


def record_pairs(request: Request, query: Array, keys: Array, ids: Array) -> None:
    """Enter measured pairs, each of which names its query."""
    found, n, k = request.found, len(request.found.keys), request.k
    last_key, last_id = found.keys[query, -1], found.ids[query, -1]
    matters = (keys < last_key) | ((keys == last_key) & (ids < last_id))
    query, keys, ids = query[matters], keys[matters], ids[matters]
    sizes = np.bincount(query, minlength=n)
    if request.kind == Kind.COUNT:
        found.counts[:] = np.minimum(found.counts + sizes, k)
        return
    order = np.lexsort((ids, keys, query))
    slots = (np.cumsum(sizes) - sizes)[:, None] + np.arange(k)
    best = np.append(order, -1)[np.where(np.arange(k) < sizes[:, None], slots, -1)]
    merge_lists(found, np.append(keys, np.inf)[best], np.append(ids, NO_ROW)[best])
