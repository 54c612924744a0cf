"""Choose the cheapest exact index for a job. All of them give the same answer."""

import numpy as np
from scipy import sparse

from cpu_fallback.plain import PlainIndex, fill_distance_table
from cpu_fallback.question import Array, Index, Kind, Metric, Question, Tile
from cpu_fallback.space import fit_space, principal_axes, sample_of
from cpu_fallback.threads import run, single_threaded_blas, spans

PLAIN_PAIRS = 2**22  # NumPy gets through these in less time than it takes to load Numba
PLAIN_PAIRS_ONCE_COMPILED = 2**16
TREE_QUERIES = 256  # fewer do not repay building a tree
TREE_WIDTH = 48  # up to here the tree keeps pace with BLAS even when it prunes nothing
TREE_WIDTH_IF_STRUCTURED = 160

_compiled: set[tuple[str, str]] = set()


def make_index(references: Tile, question: Question, n_queries: int, n_threads: int) -> Index:
    values = references.values
    width, pairs = values.shape[1], n_queries * len(references.rows)
    if sparse.issparse(values):
        from cpu_fallback.jit_products import SparseIndex

        return SparseIndex(references, question, n_threads)

    tree = (
        question.kind != Kind.FARTHEST
        and n_queries >= TREE_QUERIES
        and width <= TREE_WIDTH_IF_STRUCTURED
    )
    ready = ("tree" if tree else "blas", values.dtype.char) in _compiled
    if pairs <= (PLAIN_PAIRS_ONCE_COMPILED if ready else PLAIN_PAIRS) and (
        len(references.rows) * width <= PLAIN_PAIRS
    ):
        return PlainIndex(references, question)

    sample = sample_of(references)
    space = fit_space(sample, question.metric)
    if tree:
        with single_threaded_blas():
            axes, variances = principal_axes(sample, space)
        if width <= TREE_WIDTH or variances[:16].sum() > 0.7 * variances.sum():
            from cpu_fallback.jit_tree_search import TreeIndex

            _compiled.add(("tree", values.dtype.char))
            return TreeIndex(references, question, space, axes, n_threads)
    from cpu_fallback.jit_products import BlasIndex

    _compiled.add(("blas", values.dtype.char))
    return BlasIndex(references, question, space, n_threads)


def squared_distances(first: Array, second: Array, metric: Metric, n_threads: int) -> Array:
    """The exact table between two small sets of rows."""
    first, second = first.astype(np.float64), second.astype(np.float64)
    out = np.empty((len(first), len(second)))
    if out.size * first.shape[1] <= PLAIN_PAIRS:
        fill_distance_table(first, second, metric, out)
        return out
    from cpu_fallback.jit_exact import distance_table

    columns = np.ascontiguousarray(second.T)

    def work(span: slice) -> None:
        distance_table(first[span], second, columns, metric, out[span])

    run(work, spans(len(first), -(-len(first) // n_threads)), n_threads)
    return out
