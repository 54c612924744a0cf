"""Cosine distance, as Euclidean distance between rows scaled to length 1.

A row is divided by its largest magnitude, and then by the root of its squares, added in column
order, all in float64. One more column is 1 for a row of zeros and 0 for any other. Half the squared
distance between two such rows is their cosine distance.
"""

from typing import Any

import numpy as np

from gpuimb._core.arrays import (
    Array,
    cast,
    device_of,
    move_sparse,
    namespace,
    on_device,
    ordered_row_sums,
    owners,
    with_values,
)
from gpuimb._core.types import SparseMatrix
from gpuimb.backend.choice import choose_device
from gpuimb.backend.matrix import Matrix, Sparse


def _unit_rows(values: Array) -> Array:
    xp, values = namespace(values), cast(values, np.float64)
    largest = xp.abs(values).max(axis=1, keepdims=True)
    is_zero = largest == 0
    values = values / xp.where(is_zero, 1.0, largest)
    squares = ordered_row_sums(xp.square(values))[:, None]
    return xp.concatenate([values / xp.sqrt(xp.where(is_zero, 1.0, squares)), is_zero], axis=1)


def _unit_values(csr: SparseMatrix, n_stored: Array) -> Array:
    """Scale a CSR matrix's rows to length 1, in place. It must store no zero."""
    if device_of(csr.data) is None:
        filled = n_stored > 0
        largest = np.maximum.reduceat(np.abs(csr.data), csr.indptr[:-1][filled])
        csr.data /= np.repeat(largest, n_stored[filled])
        squares = csr.power(2) @ np.ones(csr.shape[1])
    else:
        from gpuimb.backend.cuda.sparse import SparseRows

        rows = SparseRows(csr)
        rows.divide_by_largest()
        squares = rows.squared_lengths()
    return csr.data / namespace(squares).sqrt(squares)[owners(n_stored)]


def _sparse_unit_rows(csr: SparseMatrix) -> Any:
    xp, (n, width) = namespace(csr.data), csr.shape
    csr = with_values(csr, cast(csr.data, np.float64)).copy()
    csr.eliminate_zeros()
    n_stored = xp.diff(csr.indptr)
    ends = xp.cumsum(xp.maximum(n_stored, 1))
    values, columns = xp.ones(int(ends[-1])), xp.full(int(ends[-1]), width, csr.indices.dtype)
    places = xp.arange(csr.nnz) + (ends - csr.indptr[1:])[owners(n_stored)]
    values[places], columns[places] = _unit_values(csr, n_stored), csr.indices
    starts = xp.concatenate([xp.zeros(1, ends.dtype), ends])
    return type(csr)((values, columns, starts), shape=(n, width + 1))


def unit_rows(matrix: Matrix) -> Matrix:
    if not isinstance(matrix, Sparse):
        return matrix.mapped(_unit_rows, matrix.shape[1] + 1, np.float64)
    device = None if matrix.device is None else choose_device(matrix.device)[0]
    with on_device(device):
        return Sparse(_sparse_unit_rows(move_sparse(matrix.csr, device)))
