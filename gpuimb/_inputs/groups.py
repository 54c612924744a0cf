"""Each row's group and time, from any container, as whole numbers on the host."""

import re
from contextlib import suppress
from typing import Any

import numpy as np

from gpuimb._core.arrays import Array, on_device, to_host
from gpuimb.containers import open_values
from gpuimb.containers.base import Levels

# NumPy reads any leading number as a year, and so would take "15-03-24" for a day in the year 15.
_YEAR_FIRST = re.compile(r"\d{4}(-\d\d.*)?")


def _levels(values: Any, name: str, n_rows: int) -> Levels:
    column = open_values(values, name)
    if (len(column), column.n_columns) != (n_rows, 1):
        raise ValueError(
            f"{name} has shape {column.shape}, and X has {n_rows:,} rows. Give one value for each "
            "row, or the name of one of X's columns."
        )
    with on_device(column.device):
        codes, distinct = column.levels(0)
    return Levels(to_host(codes).astype(np.int64), distinct)


def group_codes(groups: Any, n_rows: int) -> Array:
    """Number each row's group, from 0 and with no gap. Missing values are one more group."""
    return np.unique(_levels(groups, "groups", n_rows).codes, return_inverse=True)[1]


def _moments(texts: Array) -> Array:
    unclear = next((text for text in texts.tolist() if not _YEAR_FIRST.fullmatch(text)), None)
    with suppress(ValueError):
        if unclear is None:
            return texts.astype("datetime64")
    raise ValueError(
        f"time holds text such as {str(texts[0]) if unclear is None else unclear!r}, whose order "
        "is unclear. Convert it to dates or numbers."
    )


def time_ranks(time: Any, n_rows: int) -> Array:
    ranks, distinct = _levels(time, "time", n_rows)
    if n_missing := int((ranks < 0).sum()):
        raise ValueError(f"time is missing in {n_missing:,} rows. Fill it in, or drop those rows.")
    if getattr(getattr(time, "dtype", None), "ordered", False):  # categories, in their own order
        return group_codes(getattr(time, "cat", time).codes, n_rows)
    if not isinstance(distinct[0], str | bytes):
        return ranks
    return np.unique(_moments(distinct.astype(str)), return_inverse=True)[1][ranks]
