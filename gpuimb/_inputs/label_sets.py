"""A multi-label y: a 0/1 matrix, read once into a sparse one on its own device."""

from typing import Any, NamedTuple

import numpy as np

from gpuimb._core.arrays import (
    Array,
    device_of,
    joined,
    namespace,
    namespace_on,
    on_device,
    sparse_on,
    tally,
    to_host,
)
from gpuimb._core.text import listed
from gpuimb._inputs.labels import open_target
from gpuimb.backend.matrix import Matrix, row_spans
from gpuimb.containers import Container

_FORM = "Give a matrix of 0 and 1 with a column for each label"
_BINARIZER = "as scikit-learn's MultiLabelBinarizer makes"


class LabelSets(NamedTuple):
    container: Container
    flags: Any  # a canonical CSR matrix of ones
    classes: Array  # the columns' names, or their numbers

    @property
    def codes(self) -> None:
        """A row has no one class."""

    def counts(self) -> list[int]:
        with on_device(self.container.device):
            counts: list[int] = tally(self.flags.indices, len(self.classes)).tolist()
        return counts


def flags_from(indptr: Array, indices: Array, n_labels: int) -> Any:
    """As float32, in which CuPy's sparse matrices can count."""
    parts = namespace(indices).ones(len(indices), np.float32), indices, indptr
    return sparse_on(device_of(indices)).csr_matrix(parts, shape=(len(indptr) - 1, n_labels))


def flags_where(csr: Any, is_set: Array) -> Any:
    """From a mask of a matrix's stored values."""
    xp = namespace(is_set)
    n_before = joined([xp.zeros(1, np.int64), xp.cumsum(is_set)])
    return flags_from(n_before[csr.indptr], csr.indices[is_set], csr.shape[1])


def _check_zero_or_one(values: Array) -> None:
    others = to_host(values[(values != 0) & (values != 1)])
    if np.isnan(others).any():
        raise ValueError(
            "y has missing values (NaN or null). Drop those rows, or put 0 or 1 there."
        )
    if len(others):
        raise ValueError(f"y holds {others[0]:g}, so it is not multi-label. {_FORM}.")


def _flags_of(matrix: Matrix) -> Any:
    if matrix.is_sparse:
        stored = matrix.gather_sparse(slice(0, len(matrix)))
        _check_zero_or_one(stored.data)
        return flags_where(stored, stored.data != 0)
    xp = namespace_on(matrix.device)
    lengths, indices = [xp.zeros(1, np.int64)], []
    for span in row_spans(*matrix.shape, matrix.device):
        cells = matrix.gather(span).ravel()
        places = xp.flatnonzero(cells != 0)
        _check_zero_or_one(cells[places])
        rows, columns = xp.divmod(places, matrix.shape[1])
        lengths.append(tally(rows, span.stop - span.start))
        indices.append(columns.astype(np.int32))
    return flags_from(joined(lengths).cumsum(), joined(indices), matrix.shape[1])


def read_label_sets(y: Any, n_rows: int | None = None) -> LabelSets:
    if isinstance(y, list | tuple) and len({np.size(row) for row in y[:1000]}) > 1:
        raise ValueError(f"y's rows differ in length, as lists of tags do. {_FORM}, {_BINARIZER}.")
    container = open_target(y, n_rows)
    if container.n_columns < 2:
        raise ValueError(
            f"y has one column, so it is not multi-label. {_FORM}, {_BINARIZER}. For one class a "
            "row, use gpuimb.over_sampling or gpuimb.under_sampling, and for a quantity "
            "gpuimb.regression."
        )
    kinds = enumerate(container.kinds())
    if unfit := [container.label_of(j) for j, kind in kinds if kind not in ("number", "boolean")]:
        raise ValueError(
            f"y has neither numbers nor booleans in {listed(unfit)}. {_FORM}, {_BINARIZER}."
        )
    with on_device(container.device):
        flags = _flags_of(container.matrix())
    names = container.names
    classes = np.arange(flags.shape[1]) if names is None else np.fromiter(names, object)
    return LabelSets(container, flags, classes)


def count_labels(y: Any) -> tuple[Array, list[int]]:
    """A label matrix's labels, by column name or number, and how many rows bear each."""
    labels = read_label_sets(y)
    return labels.classes, labels.counts()
