"""Tell from a frame's index that its rows were reordered."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from gpuimb.containers.proxies import real_pandas


class Marks(NamedTuple):
    """Two checksums of an index."""

    labels: int  # the same in any order
    order: int


def marks_of(index: Any) -> Marks:
    if isinstance(index, Marks):
        return index
    on_host = index.to_pandas() if hasattr(index, "to_pandas") else index
    hashes = real_pandas().util.hash_pandas_object(on_host, categorize=False).to_numpy()
    odd_numbers = np.arange(1, 2 * len(hashes), 2, dtype=np.uint64)
    return Marks(int(hashes.sum()), int((hashes * odd_numbers).sum()))


def joined_marks(parts: Iterable[Marks], sizes: Iterable[int]) -> Marks:
    """The marks of a whole index, from those of its parts."""
    labels = order = start = 0
    for part, size in zip(parts, sizes, strict=True):
        labels, order = labels + part.labels, order + part.order + 2 * start * part.labels
        start += size
    return Marks(labels % 2**64, order % 2**64)


def is_reordered(index: Any, original: Any) -> bool:
    """Whether it has the original's labels in another order. Each is an index or its Marks."""
    if index is None or original is None or index is original:
        return False
    now, before = marks_of(index), marks_of(original)
    return now.labels == before.labels and now.order != before.order
