"""Cosine distance, as Euclidean distance between rows scaled to length 1.

A row is divided by its largest magnitude, and then by the root of its squares, added in column
order, all in float64. One more column is 1 for a row of zeros and 0 for any other. Half the squared
distance between two such rows is their cosine distance.
"""

from typing import Any

import numpy as np
from scipy import sparse

from gpuimb._core.arrays import Array, cast, namespace, ordered_row_sums, sparse_to_host
from gpuimb.backend.matrix import Matrix, Sparse


def _unit_rows(values: Array) -> Array:
    xp, values = namespace(values), cast(values, np.float64)
    largest = xp.abs(values).max(axis=1, keepdims=True)
    is_zero = largest == 0
    values = values / xp.where(is_zero, 1.0, largest)
    squares = ordered_row_sums(xp.square(values))[:, None]
    return xp.concatenate([values / xp.sqrt(xp.where(is_zero, 1.0, squares)), is_zero], axis=1)


def _sparse_unit_rows(csr: Any) -> Any:
    rows = csr.astype(np.float64)
    rows.eliminate_zeros()
    n_stored = np.diff(rows.indptr)
    filled = n_stored > 0
    largest = np.maximum.reduceat(np.abs(rows.data), rows.indptr[:-1][filled])
    rows.data /= np.repeat(largest, n_stored[filled])
    rows.data /= np.repeat(np.sqrt(rows.power(2) @ np.ones(rows.shape[1])), n_stored)
    return sparse.hstack([rows, sparse.csr_matrix(~filled[:, None], dtype=np.float64)], "csr")


def unit_rows(matrix: Matrix) -> Matrix:
    if isinstance(matrix, Sparse):
        return Sparse(_sparse_unit_rows(sparse_to_host(matrix.csr, matrix.device)))
    return matrix.mapped(_unit_rows, matrix.shape[1] + 1, np.float64)
