"""A multi-label y: a 0/1 matrix, read once into a sparse one on the host."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpuimb._core.arrays import Array, namespace, on_device, to_host
from gpuimb._core.text import listed
from gpuimb._inputs.labels import open_target, plain_label
from gpuimb.backend.matrix import Matrix, row_spans
from gpuimb.containers import Container

_FORM = "Give a matrix of 0 and 1 with a column for each label"
_BINARIZER = "as scikit-learn's MultiLabelBinarizer makes"


class LabelSets(NamedTuple):
    container: Container
    flags: Any  # a canonical CSR matrix of booleans
    classes: Array  # the columns' names, or their numbers

    @property
    def codes(self) -> None:
        """A row has no one class."""

    def counts(self) -> list[int]:
        return np.bincount(self.flags.indices, minlength=len(self.classes)).tolist()


def flags_from(indptr: Array, indices: Array, n_labels: int) -> Any:
    shape = len(indptr) - 1, n_labels
    return sparse.csr_matrix((np.ones(len(indices), bool), indices, indptr), shape=shape)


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
        return sparse.csr_matrix(stored != 0)
    lengths, indices = [np.zeros(1, np.int64)], []
    for span in row_spans(*matrix.shape, matrix.device):
        cells = matrix.gather(span).ravel()
        places = namespace(cells).flatnonzero(cells != 0)
        _check_zero_or_one(cells[places])
        rows, columns = np.divmod(to_host(places), matrix.shape[1])
        lengths.append(np.bincount(rows, minlength=span.stop - span.start))
        indices.append(columns.astype(np.int32))
    return flags_from(np.concatenate(lengths).cumsum(), np.concatenate(indices), matrix.shape[1])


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


def label_name(label: Any) -> str:
    return f"label {plain_label(label)!r}"
