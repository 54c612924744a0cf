"""The exact neighbour search, on its own."""

from typing import Any

import numpy as np

from gpuimb._core.arrays import move
from gpuimb._core.rules import METRIC, check_values, integer
from gpuimb._core.types import Table
from gpuimb._inputs.cosine import unit_rows
from gpuimb._inputs.features import numeric_matrix
from gpuimb.backend.running import running
from gpuimb.backend.search import Search
from gpuimb.containers import answer_for, open_container

__all__ = ["kneighbors"]


def kneighbors(
    X: Table, k: int, *, queries: Any = None, metric: str = "euclidean"
) -> tuple[Any, Any]:
    """Return `(distances, indices)` of each query's `k` nearest rows of X, nearest first.

    The order is by float64 distance, then by row number, on every back end. The results are NumPy
    arrays for host input and CuPy arrays for device input.

    Parameters
    ----------
    X : table of numbers
        The rows to search among, in any container, dense or sparse.
    k : int
        How many neighbours to find for each query.
    queries : table of numbers, or None
        The rows to find neighbours for. With None, each row of X is a query and is left out of its
        own answer.
    metric : "euclidean" or "cosine"
        Straight-line distance, or 1 less the cosine of the angle between two rows. Under "cosine" a
        row of zeros is at 0 from other rows of zeros, and at 1 from every other row.

    >>> kneighbors([[0.0], [1.0], [3.0]], 1)[1].ravel()
    array([1, 0, 1])
    """
    check_values("kneighbors", {"k": integer(), "metric": METRIC}, locals())
    container = open_container(X)
    available = len(container) - (queries is None)
    if k > available:
        raise ValueError(f"k={k}, but X offers only {max(available, 0)} neighbours. Lower k.")
    matrix = numeric_matrix(container)
    source = None
    if queries is not None:
        source = numeric_matrix(open_container(queries, "queries"), name="queries")
        if source.shape[1] != matrix.shape[1]:
            raise ValueError(
                f"X has {matrix.shape[1]} columns and queries has {source.shape[1]}. Give both "
                "the same columns."
            )
    asking = matrix if source is None else source
    device = asking.device if matrix.device is None else matrix.device
    placed = max(matrix, asking, key=lambda part: (part.is_distributed, part.device is not None))
    with running("kneighbors", placed, matrix, float(len(asking)) * len(matrix)) as backend:
        if metric == "cosine":
            matrix = backend.resident(unit_rows(matrix))
            source = None if source is None else unit_rows(source)
        if source is None and backend.device is not None:
            matrix = backend.resident(matrix)
        asked, among = (backend.xp.arange(len(part), dtype=np.int64) for part in (asking, matrix))
        squared, indices = Search(backend, matrix)._nearest_to(source, asked, among, k)
        distances, indices = (
            move(squared / 2 if metric == "cosine" else backend.xp.sqrt(squared), device),
            move(indices, device),
        )
    given = X if queries is None else queries
    return answer_for(given, distances), answer_for(given, indices)
