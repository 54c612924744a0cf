"""What a fitted member says about rows, as arrays in the rows' own place.

scikit-learn's trees, alone or boosted, are walked on the device. Any other host learner gets
device rows one block at a time.
"""

from collections.abc import Callable, Iterable
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import sklearn
from scipy.sparse import issparse
from sklearn.utils import check_array

from gpuimb._core.arrays import (
    Array,
    Device,
    device_of,
    joined,
    move,
    namespace,
    namespace_on,
    spans,
    wait_for,
)
from gpuimb._core.types import Estimator, Table
from gpuimb._interop.estimators import as_array, reads_device
from gpuimb._interop.placement import host_array, on_host
from gpuimb.backend.base import host_working_memory

_SMALLEST_PROBABILITY = 1e-15
_BLOCK_CELLS = 2**23
_CACHED_ROWS = 2**14


def blocks(n_rows: int, n_columns: int) -> list[slice]:
    """Cut X into runs that are small beside it, but long enough to repay a call to each learner."""
    return spans(n_rows, max(min(_BLOCK_CELLS, host_working_memory() // 32) // n_columns, 1024))


def is_too_large_to_copy(X: Table) -> bool:
    return isinstance(X, np.ndarray) and X.dtype != np.float32 and len(blocks(*X.shape)) > 4


def in_blocks(function: Callable[[Any], Array], X: Table) -> Array:
    """Apply a function to X a block at a time, so that it never converts all the rows at once."""
    if not is_too_large_to_copy(X):
        return function(X)
    return joined([function(X[block]) for block in blocks(*X.shape)])


def device_of_rows(X: Table) -> Device:
    return device_of(X.data if hasattr(type(X), "tocsr") else X)


def is_tree(learner: Estimator) -> bool:
    """Whether this is exactly one of scikit-learn's trees. A subclass may predict otherwise."""
    return type(learner) in (sklearn.tree.DecisionTreeClassifier, sklearn.tree.ExtraTreeClassifier)


def is_boosted_trees(learner: Estimator) -> bool:
    return type(learner) is sklearn.ensemble.AdaBoostClassifier and (
        learner.estimator is None or is_tree(learner.estimator)
    )


def readable_by(learner: Estimator, X: Table) -> bool:
    """Whether the learner can answer for these rows with no copy to the host."""
    if device_of_rows(X) is None or reads_device(learner):
        return True
    return device_of(X) is not None and (is_tree(learner) or is_boosted_trees(learner))


def readable(learner: Estimator, X: Table) -> Any:
    return X if readable_by(learner, X) else on_host(X)


def where_readable(learner: Estimator, function: Callable[[Any], Array], X: Table) -> Array:
    """Apply a function of rows that consults learners like this one."""
    if readable_by(learner, X):
        return function(X)
    device = device_of_rows(X)
    return joined([move(function(on_host(X[block])), device) for block in blocks(*X.shape)])


def as_trees_read(X: Table) -> Any:
    """X as float32, which is what trees compare. One conversion here saves one for each tree."""
    if X.dtype == np.float32:
        return X
    if device_of_rows(X) is not None:
        return X.astype(np.float32)
    return check_array(X, dtype=np.float32, accept_sparse="csr", ensure_all_finite="allow-nan")


def as_read_by(learner: Estimator, X: Table) -> Any:
    X = readable(learner, X)
    return as_trees_read(X) if is_tree(learner) else X


def _leaves(tree: Any, X: Table) -> Array:
    X, device, nodes = as_trees_read(X), device_of(X), tree.tree_
    if device is None:
        return tree.apply(X, check_input=issparse(X))
    xp, own = namespace(X), np.arange(nodes.node_count)
    is_leaf = nodes.children_left < 0  # leaves lead to themselves, so every row can keep walking
    left = move(np.where(is_leaf, own, nodes.children_left), device)
    right = move(np.where(is_leaf, own, nodes.children_right), device)
    feature = move(np.where(is_leaf, 0, nodes.feature), device)
    threshold = move(np.ascontiguousarray(nodes.threshold), device)
    gaps_go_left = move(nodes.missing_go_to_left.astype(bool), device)
    rows, node = xp.arange(len(X)), xp.zeros(len(X), np.int64)
    for _ in range(nodes.max_depth):
        value = X[rows, feature[node]]
        goes_left = xp.where(xp.isnan(value), gaps_go_left[node], value <= threshold[node])
        node = xp.where(goes_left, left[node], right[node])
    return node


def _asked(learner: Estimator, method: str, X: Table) -> Array:
    device = device_of_rows(X)
    wait_for(device)
    return move(as_array(getattr(learner, method)(X)), device)


def _columns(learner: Estimator, labels: Array) -> Array:
    """Where the learner's classes stand among `labels`: a member may have missed some."""
    return np.searchsorted(labels, host_array(learner.classes_))


def _spread(table: Array, columns: Array, n_classes: int) -> Array:
    if len(columns) == n_classes:
        return table.astype(np.float64, copy=False)
    spread = namespace(table).zeros((len(table), n_classes))
    spread[:, move(columns, device_of(table))] = table
    return spread


def predicted_codes(learner: Estimator, X: Table, labels: Array) -> Array:
    """Each row's predicted class, as its place among the sorted `labels` that were taught."""
    device = device_of_rows(X)
    if is_tree(learner):
        at_node = _columns(learner, labels)[learner.tree_.value[:, 0].argmax(axis=1)]
        return move(at_node, device)[_leaves(learner, X)]
    predicted = _asked(learner, "predict", X).ravel()
    return namespace_on(device).searchsorted(move(labels, device), predicted)


def one_hot(codes: Array, n_classes: int) -> Array:
    return codes[:, None] == namespace(codes).arange(n_classes)


def add_votes(votes: Array, codes: Array, weight: float) -> None:
    """Add some learners' weighted votes to a table that has a row for each class."""
    for code in range(len(votes)):
        votes[code] += (codes == code) * weight


def vote_logits(votes: Array, total_weight: float) -> Array:
    """SAMME's probabilities are the softmax of these, given each class's weighted votes."""
    n_classes = votes.shape[1]
    return votes * (n_classes / (n_classes - 1) ** 2 / total_weight)


def _add_stumps_votes(votes: Array, pairs: list[tuple[Any, float]], X: Array) -> None:
    """A stump needs one comparison a row. On the host, blocks keep the rows in cache."""
    stumps: list[tuple[Any, ...]] = [
        (int(nodes.feature[0]), nodes.threshold[0], *nodes.value[1:, 0].argmax(axis=1), weight)
        for nodes, weight in ((tree.tree_, weight) for tree, weight in pairs)
    ]
    for block in spans(len(X), _CACHED_ROWS if device_of(X) is None else _BLOCK_CELLS):
        columns = {j: X[block, j].astype(np.float64) for j in {stump[0] for stump in stumps}}
        for column, threshold, left, right, weight in stumps:
            goes_left = (columns[column] <= threshold) * weight
            votes[int(left), block] += goes_left
            votes[int(right), block] += weight - goes_left


def _boosted_logits(learner: Estimator, X: Table) -> Array:
    X, labels = as_trees_read(X), learner.classes_
    votes = namespace_on(device_of_rows(X)).zeros((len(labels), X.shape[0]))
    pairs = list(zip(learner.estimators_, learner.estimator_weights_.tolist(), strict=False))
    if not hasattr(X, "indptr") and all(tree.tree_.node_count == 3 for tree, _ in pairs):
        _add_stumps_votes(votes, pairs, X)
    else:
        for tree, weight in pairs:
            add_votes(votes, predicted_codes(tree, X, labels), weight)
    return vote_logits(votes.T, float(learner.estimator_weights_.sum()))


def softmax(logits: Array) -> Array:
    odds = namespace(logits).exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def probabilities(learner: Estimator, X: Table, labels: Array) -> Array:
    """One column for each label. A learner that has no probabilities casts a vote."""
    device, n_classes = device_of_rows(X), len(labels)
    if is_tree(learner):
        at_node = _spread(learner.tree_.value[:, 0], _columns(learner, labels), n_classes)
        return move(np.ascontiguousarray(at_node), device)[_leaves(learner, X)]
    if is_boosted_trees(learner) and len(learner.classes_) > 1:
        table = softmax(_boosted_logits(learner, X))
    elif hasattr(learner, "predict_proba"):
        table = _asked(learner, "predict_proba", X)
    else:
        return one_hot(predicted_codes(learner, X, labels), n_classes).astype(np.float64)
    return _spread(table, _columns(learner, labels), n_classes)


def decisions(learner: Estimator, X: Table) -> Array:
    """The learner's `decision_function`."""
    if is_boosted_trees(learner):
        return as_decisions(_boosted_logits(learner, X), boosted=True)
    return _asked(learner, "decision_function", X)


def logits(learner: Estimator, X: Table, labels: Array) -> Array:
    """Scores whose softmax is the learner's probabilities: for a booster, its raw vote."""
    xp, complete = namespace_on(device_of_rows(X)), len(learner.classes_) == len(labels)
    if complete and is_boosted_trees(learner):
        return _boosted_logits(learner, X)
    if complete and not hasattr(learner, "predict_proba") and hasattr(learner, "decision_function"):
        scores = decisions(learner, X).astype(np.float64)
        return scores if scores.ndim == 2 else xp.stack([xp.zeros_like(scores), scores], axis=1)
    return xp.log(xp.maximum(probabilities(learner, X, labels), _SMALLEST_PROBABILITY))


def as_decisions(logits: Array, *, boosted: bool = False) -> Array:
    """Logits in the shape of a `decision_function`, and if `boosted` on the scale of AdaBoost's."""
    n_classes = logits.shape[1]
    if n_classes == 2:
        return logits[:, 1] - logits[:, 0]
    centred = logits - logits.mean(axis=1, keepdims=True)
    return centred * (n_classes - 1) if boosted else centred


def vote_weight(learner: Estimator) -> float:
    """AdaBoost divides its vote by this. Multiplying it back gives each weak learner its due."""
    return float(np.sum(getattr(learner, "estimator_weights_", 1.0)))


def total(parts: Iterable[Array]) -> Array:
    return reduce(add, parts)
