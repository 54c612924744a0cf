"""What a LazyFrame gave when it was first read, which every later read must match."""

import os
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from gpuimb._core.arrays import Array
from gpuimb._core.types import PerRow
from gpuimb.containers.streamed import internals
from gpuimb.containers.streamed.base import changed_source

ROWS_GLANCED_AT = 1024
_EVERY = 16  # of a longer read, one row in so many is compared


def _state_of(path: str) -> tuple[int, int, int] | None:
    with suppress(OSError):  # it may be on another machine
        status = os.stat(path)
        return status.st_size, status.st_mtime_ns, status.st_ino
    return None


def _comparable(frame: Any) -> Any:
    """The frame with its categories as text, since two reads may number them differently."""
    return frame.with_columns(pl.col(pl.Categorical).cast(pl.String))


class FirstRead:
    """The first read's labels, a byte of each compared row's hash, and the state of local files."""

    def __init__(self, frame: Any, n_rows: int, label_name: str | None) -> None:
        self._frame, self._label_name, self._digests = frame, label_name, np.zeros(n_rows, np.uint8)
        self._y = self._labels = None
        self.files: dict[str, Any] = {}
        with suppress(
            Exception
        ):  # a table that we stored or made needs no proof, and may have none
            self.files = {path: _state_of(path) for path in internals.polars_paths(frame)}

    def labels_of(self, y: PerRow) -> Any:
        labels = y.collect(engine="streaming")
        self._y, self._labels = y, _comparable(labels)
        return labels

    def check_files(self, paths: Any = None) -> None:
        for path in self.files if paths is None else self.files.keys() & paths:
            if _state_of(path) != self.files[path]:
                raise changed_source(f"{path} has been rewritten")

    def check_length(self, n_rows: int) -> None:
        if n_rows != len(self._digests):
            raise changed_source(f"it had {len(self._digests):,} rows, and now has {n_rows:,}")

    def check_source(self) -> None:
        """Check that the source is unchanged, before an output is built, which may be
        much later.
        """
        self.check_files()
        self.check_length(self._frame.select(pl.len()).collect(engine="streaming").item())
        if self._y is not None and self._label_name is None:
            self._check_labels(self._y.collect(engine="streaming"), self._labels)

    def _check_labels(self, now: Any, before: Any) -> None:
        if not _comparable(now).equals(before):
            raise changed_source("its labels are other ones, or in another order")

    def checked(self, rows: Array, part: Any) -> Any:
        """Check these ascending rows, just read, against the first read, and drop the
        label column.
        """
        if len(part) != len(rows) or rows[-1:].sum() >= max(len(self._digests), 1):
            raise changed_source("it has another number of rows")
        if self._label_name is not None:
            if self._labels is not None:
                self._check_labels(part.select(self._label_name), self._labels[rows])
            part = part.drop(self._label_name)
        flat = [
            n for n, dtype in part.schema.items() if not (dtype.is_nested() or dtype.is_object())
        ]
        places = np.flatnonzero((rows % _EVERY == 0) | (len(rows) <= ROWS_GLANCED_AT))
        if flat and len(places):
            hashes = _comparable(part[flat][places]).hash_rows().to_numpy()
            now, before = hashes % 255 + 1, self._digests[rows[places]]
            if ((before != now) & (before > 0)).any():
                raise changed_source("it now has other rows, or has them in another order")
            self._digests[rows[places]] = now
        return part
