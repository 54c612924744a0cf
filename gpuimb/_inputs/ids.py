"""Tell which of a table's numeric columns are ids, which no new row may blend."""

import re
from collections.abc import Collection

import numpy as np

from gpuimb._core.arrays import to_host
from gpuimb.containers import Container

_FEWEST_ROWS = 100  # among fewer, distinct values are no sign of anything
_SAMPLE_ROWS = 20_000
_LAST_WORD_IS_ID = re.compile(r"(^|[^A-Za-z])(id|Id|ID)$|[a-z](Id|ID)$|[A-Z]Id$")


def _never_repeats(X: Container, column: int) -> bool:
    _, (levels,), (n_missing,) = X.coded([column], np.float32)
    return _FEWEST_ROWS <= len(levels) == len(X) - n_missing


def id_columns(X: Container, spoken_for: Collection[int]) -> list[int]:
    if X.is_sparse and not X.names:
        return []
    numbers = [j for j, kind in enumerate(X.kinds()) if kind == "number" and j not in spoken_for]
    named = {j for j in numbers if X.names and _LAST_WORD_IS_ID.search(str(X.names[j]).strip())}
    can_tell = len(X) >= _FEWEST_ROWS and not X.is_sparse
    pairs = zip(numbers, X.dtypes(numbers), strict=True)
    if not (
        doubtful := [j for j, dtype in pairs if j in named or (can_tell and dtype.kind in "iu")]
    ):
        return []
    sample = to_host(X.matrix(doubtful).gather(np.arange(0, len(X), -(-len(X) // _SAMPLE_ROWS))))

    def is_id(column: int, values: np.ndarray) -> bool:
        values = values[values == values]
        if column in named:  # pandas makes floats of whole numbers when some are missing
            return bool((values == np.rint(values)).all())
        # Most columns repeat within the sample, which spares a look at all their rows.
        may_be = len(np.unique(values)) == len(values) or np.abs(values).max() >= 2**53
        return bool(may_be) and _never_repeats(X, column)

    return [j for j, values in zip(doubtful, sample.T, strict=True) if is_id(j, values)]
