"""Choose the cheapest exact index for a job. All of them give the same answer."""

from scipy import sparse

from cpu_fallback import compiler
from cpu_fallback.copies import thinned
from cpu_fallback.plain import PlainIndex, product_seconds, tree_seconds
from cpu_fallback.question import Index, Kind, Question, Tile
from cpu_fallback.space import fit_space, principal_axes, sample_of
from cpu_fallback.table import TableIndex
from cpu_fallback.threads import single_threaded_blas

TREE_QUERIES = 256  # fewer do not repay building a tree
TREE_WIDTH = 48  # up to here the tree keeps pace with BLAS even when it prunes nothing
TREE_WIDTH_IF_STRUCTURED = 160
_STRUCTURED = 0.7  # the share of the variance that lies along the first 16 principal axes
BYTE_WIDTH = 24  # narrower rows leave the tree too much to prune
QUICK = 2e-3  # seconds: a compiled index takes this long to set up
LONGEST_FILTERED_RUN = 4  # of shares: the filter's bound weakens as the run grows


def _plain_seconds(references: Tile, question: Question, n_queries: float) -> float:
    n, values = len(references.rows), references.values
    width = values.size // values.shape[0] + 1
    per_query = n * (4e-9 + 1e-10 * width if sparse.issparse(values) else product_seconds(width))
    if question.kind != Kind.FARTHEST and question.metric.is_euclidean:
        per_query = min(per_query, tree_seconds(values.shape[1]) * (1 + question.k / 8))
    return n * width * 1e-8 + n_queries * (per_query + question.k * (3e-7 + 1e-8 * width))


def _suits_table(references: Tile, question: Question, n_queries: int) -> bool:
    n, width = len(references.rows), references.values.shape[1]
    most_pass = n * (6 + width / 8) < question.k * (200 + width)
    no_index_repays = question.k >= 32 or (width > TREE_WIDTH and n_queries < TREE_QUERIES)
    return (most_pass and no_index_repays) or question.metric.group > LONGEST_FILTERED_RUN


def _suits_bytes(width: int, n: int, n_queries: int, question: Question, pruning: float) -> bool:
    """The tree wins where it can prune, once there are queries enough to repay building it."""
    if question.kind == Kind.FARTHEST or not question.metric.is_euclidean or width < BYTE_WIDTH:
        return False
    if question.kind == Kind.COUNT and pruning:  # most counts end in the query's own leaf
        return width > TREE_WIDTH and n_queries < 16 * width
    if pruning > _STRUCTURED:
        return n_queries < 16 * width or (width > TREE_WIDTH and min(n, n_queries) < 64 * width)
    return width > TREE_WIDTH or n < 2**18


def make_index(
    references: Tile, question: Question, n_queries: int, n_threads: int, call_pairs: float = 0.0
) -> Index:
    """`call_pairs` is about how many pairs the whole call compares, of which this is a part."""
    values, width = references.values, references.values.shape[1]
    is_sparse = sparse.issparse(values)
    if not is_sparse:
        references = thinned(references, question)
    if (
        question.kind != Kind.COUNT
        and not is_sparse
        and _suits_table(references, question, n_queries)
    ):
        return TableIndex(references, question, n_threads)

    n = len(references.rows)
    seconds = _plain_seconds(references, question, n_queries)
    call_seconds = _plain_seconds(references, question, min(call_pairs / n, call_pairs**0.5))

    def pays(kernels: str) -> bool:
        return compiler.pays(f"{kernels}-{values.dtype}", seconds, call_seconds)

    if is_sparse:
        if not pays("sparse"):
            return PlainIndex(references, question, n_threads)
        from cpu_fallback.jit_sparse import SparseIndex

        return SparseIndex(references, question, n_threads)

    nearby = question.kind != Kind.FARTHEST
    tree = nearby and n_queries >= TREE_QUERIES and width <= TREE_WIDTH_IF_STRUCTURED
    if seconds < QUICK + 2e-5 * width or not pays(
        "tree" if tree and width <= TREE_WIDTH else "pairs"
    ):
        return PlainIndex(references, question, n_threads)
    sample = sample_of(references, question.metric)
    space, pruning = fit_space(sample, question.metric), 0.0
    with single_threaded_blas():
        if tree:
            axes, variances = principal_axes(sample, space)
            pruning = float(variances[:16].sum() / (variances.sum() or 1))
        if _suits_bytes(width, n, n_queries, question, pruning):
            from cpu_fallback.jit_bytes import ByteIndex, columns_if_sharp

            columns = columns_if_sharp(sample, space, -(-question.k * len(sample) // n))
            if columns is not None:
                return ByteIndex(references, question, space, columns, n_threads)
    if tree and (width <= TREE_WIDTH or pruning > _STRUCTURED):
        from cpu_fallback.jit_tree_search import TreeIndex

        return TreeIndex(references, question, space, axes, n_threads)
    from cpu_fallback.jit_products import ProductIndex

    return ProductIndex(references, question, space, n_threads)
