"""Which index answers a search."""

from cpu_fallback import native
from cpu_fallback.indexes.copies import without_later_copies
from cpu_fallback.indexes.panels import PanelIndex, columns_if_sharp
from cpu_fallback.indexes.space import fit_space, principal_axes, sample_of
from cpu_fallback.indexes.sparse import SparseIndex
from cpu_fallback.indexes.table import TableIndex
from cpu_fallback.indexes.tree import TreeIndex
from cpu_fallback.plain.search import PlainIndex
from cpu_fallback.plain.table import PlainTableIndex
from cpu_fallback.request import Index, Kind, Request

TREE_QUERIES = 256  # fewer do not repay building a tree
TREE_WIDTH = 48  # up to here the tree keeps pace with products even when it prunes nothing
TREE_WIDTH_IF_STRUCTURED = 160
_STRUCTURED = 0.7  # the share of the variance that lies along the first 16 principal axes
BYTE_WIDTH = 24  # narrower rows leave the tree too much to prune
_FEWEST_TO_PRUNE = 2048  # references
_SMALL_CELLS = 2**23  # of queries x references x columns: any other index takes longer to set up
LONGEST_FILTERED_RUN = 4  # of shares: the filter's bound weakens as the run grows


def _lists_hold_much(request: Request) -> bool:
    n, width = len(request.references.ids), request.references.source.shape[1]
    return request.list_length >= 8 and n * (2 + width / 4) < request.k * (400 + width)


def suits_table(request: Request) -> bool:
    n, n_queries = len(request.references.ids), len(request.queries.ids)
    per_pair = request.references.source.shape[1] + 4 + request.list_length
    is_small = n_queries * n * per_pair < _SMALL_CELLS
    return is_small or _lists_hold_much(request) or request.metric.group > LONGEST_FILTERED_RUN


def suits_tree(request: Request) -> bool:
    is_narrow = request.references.source.shape[1] <= TREE_WIDTH_IF_STRUCTURED
    return is_narrow and request.kind != Kind.FARTHEST and len(request.queries.ids) >= TREE_QUERIES


def suits_bytes(kernels: native.Kernels, request: Request, pruning: float) -> bool:
    """The tree wins where it can prune, once there are queries enough to repay building it."""
    n, n_queries = len(request.references.ids), len(request.queries.ids)
    width = request.references.source.shape[1]
    if width < BYTE_WIDTH or kernels.path == "plain":  # which has no instruction for bytes
        return False
    if request.kind in (Kind.COUNT, Kind.NEARBY) and pruning:  # most end in the query's own leaf
        return width > TREE_WIDTH and n_queries < 16 * width
    if n < _FEWEST_TO_PRUNE:
        return True
    if pruning > _STRUCTURED:
        return n_queries < 16 * width or (width > TREE_WIDTH and min(n, n_queries) < 64 * width)
    return width > TREE_WIDTH or n < 2**18


def make_index(request: Request, n_threads: int) -> Index:
    """Build the index that best suits this request's references and its number of queries."""
    kernels, is_sparse = native.kernels(), hasattr(request.references.source, "indptr")
    if is_sparse:
        return (
            SparseIndex(kernels, request, n_threads) if kernels else PlainIndex(request, n_threads)
        )
    if kernels is not None and suits_table(request):
        return TableIndex(kernels, request, n_threads)
    request = request._replace(references=without_later_copies(request))
    if kernels is None:
        by_table = request.kind != Kind.COUNT and request.metric.group > 1
        return (PlainTableIndex if by_table else PlainIndex)(request, n_threads)

    sample = sample_of(request.references, request.metric)
    space, pruning = fit_space(sample, request.metric), 0.0
    if may_be_tree := suits_tree(request):
        axes, variances = principal_axes(sample, space)
        pruning = float(variances[:16].sum() / (variances.sum() or 1))
    is_euclidean = request.kind != Kind.FARTHEST and request.metric.is_euclidean
    if is_euclidean and suits_bytes(kernels, request, pruning):
        rank = -(-request.k * len(sample) // len(request.references.ids))
        if (columns := columns_if_sharp(kernels, sample, space, rank)) is not None:
            return PanelIndex(kernels, request, space, columns, n_threads)
    if may_be_tree and (request.references.source.shape[1] <= TREE_WIDTH or pruning > _STRUCTURED):
        variances = variances / len(sample)
        return TreeIndex(kernels, request.references, space, axes, variances, n_threads)
    return PanelIndex(kernels, request, space, None, n_threads)
