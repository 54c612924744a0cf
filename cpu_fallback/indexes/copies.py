"""Drop the later copies of much-repeated rows: they would all tie, and all be measured."""

import numpy as np

from cpu_fallback.request import Array, Request, Rows
from cpu_fallback.threads import spans

_PROBE_ROWS = 2048
_HASHED_COLUMNS = 64


def _by_digest(rows: Rows, by_class: bool) -> tuple[Array, Array]:
    """Positions in an order that brings copies together, and whether each may repeat the last."""
    n, step = len(rows.positions), -(-rows.source.shape[1] // _HASHED_COLUMNS)
    digests = (rows.tags if by_class else np.zeros(n)).astype(np.uint64)
    for span in spans(n, 4096):
        values = rows.source[rows.positions[span], ::step] + 0.0  # which makes -0.0 into 0.0
        words = np.ascontiguousarray(values).view(np.uint32)
        factors = np.arange(3, 2 * words.shape[1] + 3, 2, dtype=np.uint64) ** np.uint64(23)
        digests[span] += (words ^ words >> 15) @ factors
    shift = np.uint64(n.bit_length())
    digests = (digests ^ digests >> 32) * np.uint64(0x9E3779B97F4A7C15) >> shift << shift
    items = np.sort(digests | np.arange(n, dtype=np.uint64))
    order = (items & np.uint64(2 ** n.bit_length() - 1)).astype(np.int64)
    return order, np.r_[False, np.diff(items >> shift) == 0]


def without_later_copies(request: Request) -> Rows:
    """The request's references, less those copies of a row that no answer could need."""
    rows, by_class = request.references, request.by_class
    probe = rows.at(slice(None, None, -(-len(rows.positions) // _PROBE_ROWS)))
    if len(rows.positions) < 256 or _by_digest(probe, by_class)[1].sum() < 3:
        return rows
    order, repeats = _by_digest(rows, by_class)
    suspects = np.flatnonzero(repeats)
    for span in spans(len(suspects), max(1, 2**18 // rows.source.shape[1])):
        this, last = rows.at(order[suspects[span]]), rows.at(order[suspects[span] - 1])
        same = (rows.source[this.positions] == rows.source[last.positions]).all(axis=1)
        repeats[suspects[span]] = same & (this.tags == last.tags) if by_class else same
    places = np.arange(len(order))
    keep = np.empty(len(order), bool)
    keep[order] = places - np.maximum.accumulate(np.where(repeats, 0, places)) < request.n_copies
    return rows.at(keep)
