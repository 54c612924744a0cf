"""Several labels for each row: a 0/1 matrix, read once into a sparse one on its own device."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain

from gpuimb._core.arrays import (
    Array,
    Device,
    device_of,
    joined,
    move,
    move_sparse,
    namespace,
    namespace_on,
    on_device,
    sparse_on,
    tally,
    to_host,
)
from gpuimb._core.recipe import Block, Recipe, Voted
from gpuimb._core.text import listed
from gpuimb._core.types import Estimator, PerRow, SparseMatrix, Table
from gpuimb._interop.estimators import last_step, ranking_method
from gpuimb._interop.fitting import checked_weights
from gpuimb._interop.placement import host_array
from gpuimb._y.base import OF_LABELS, OF_SCORES, Focus, ReadY, YKind, open_y
from gpuimb.backend.building.sparse import assembled
from gpuimb.backend.matrix import Matrix, row_spans
from gpuimb.containers import Container, open_values

_FORM = "Give a matrix of 0 and 1 with a column for each label"
_BINARIZER = "as scikit-learn's MultiLabelBinarizer makes"


class HeldLabelSets(NamedTuple):
    """What a Plan keeps of a label matrix. An output row has its source's labels, or voted ones."""

    exemplars: Any  # one row of y
    indptr: Array  # with `indices`, each input row's labels
    indices: Array

    def built(self, recipe: Recipe, index: Any) -> Any:
        container = open_values(self.exemplars, "y")
        flags = flags_from(self.indptr, self.indices, container.n_columns)
        rows = assembled(recipe, lambda block: flags_of(block, flags))
        with on_device(container.device):
            return container.from_flags(move_sparse(rows, container.device), index)


class LabelSets(NamedTuple):
    container: Container
    flags: Any  # a canonical CSR matrix of ones
    classes: Array  # the columns' names, or their numbers

    @property
    def codes(self) -> None:
        """None, since a row of a label matrix has no one class."""

    def counts(self) -> list[int]:
        with on_device(self.container.device):
            counts: list[int] = tally(self.flags.indices, len(self.classes)).tolist()
        return counts

    def held(self, device: Device) -> HeldLabelSets:
        with on_device(self.container.device):
            first_row = self.container.take(np.arange(1))
        parts = (move(part, device) for part in (self.flags.indptr, self.flags.indices))
        return HeldLabelSets(first_row, *parts)


def flags_from(indptr: Array, indices: Array, n_labels: int) -> Any:
    """A CSR matrix of ones. They are float32, in which CuPy's sparse matrices can count."""
    parts = namespace(indices).ones(len(indices), np.float32), indices, indptr
    return sparse_on(device_of(indices)).csr_matrix(parts, shape=(len(indptr) - 1, n_labels))


def flags_where(csr: SparseMatrix, is_set: Array) -> Any:
    """A CSR matrix of ones, where a mask of another's stored values is set."""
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


def read_label_sets(y: PerRow, n_rows: int | None = None) -> LabelSets:
    if isinstance(y, list | tuple) and len({np.size(row) for row in y[:1000]}) > 1:
        raise ValueError(f"y's rows differ in length, as lists of tags do. {_FORM}, {_BINARIZER}.")
    container = open_y(y, n_rows)
    if container.n_columns < 2:
        raise ValueError(
            f"y has one column, so it is not multi-label. {_FORM}, {_BINARIZER}. For one class a "
            "row, use gpuimb.over_sampling or gpuimb.under_sampling, and for a quantity "
            "gpuimb.regression."
        )
    kinds = enumerate(container.kinds())
    if unfit := [
        container.column_title(j) for j, kind in kinds if kind not in ("number", "boolean")
    ]:
        raise ValueError(
            f"y has neither numbers nor booleans in {listed(unfit)}. {_FORM}, {_BINARIZER}."
        )
    with on_device(container.device):
        flags = _flags_of(container.matrix())
    names = container.names
    classes = np.arange(flags.shape[1]) if names is None else np.fromiter(names, object)
    return LabelSets(container, flags, classes)


def count_labels(y: PerRow) -> tuple[Array, list[int]]:
    """A label matrix's labels, by column name or number, and how many rows bear each."""
    labels = read_label_sets(y)
    return labels.classes, labels.counts()


def flags_of(block: Block, flags: Any) -> Any:
    if not isinstance(block, Voted):
        return flags[block.source]
    ballots = flags[block.voters.ravel()]
    # Each new row's ballots lie end to end, so leaving out the cuts between them pools them.
    votes = flags_from(
        ballots.indptr[:: block.voters.shape[1]].copy(), ballots.indices, flags.shape[1]
    )
    votes.sum_duplicates()
    return flags_where(votes, votes.data >= block.quorum)


def label_scores(answer: Any) -> Array:
    """A model's scores with a column for each label, even if it gave a table for each."""
    if not isinstance(answer, list) or np.ndim(answer[0]) < 2:
        return host_array(answer)
    # A label that no training row bore has one column, for its absence.
    return np.stack([host_array(table)[:, -1] * (table.shape[1] > 1) for table in answer], axis=1)


class LabelSetKind(YKind):
    name = "label sets"
    of_predictions, of_rankings = OF_LABELS, OF_SCORES
    usual_scores = "f_measure", "g_mean", "mcc", *OF_SCORES
    chance = "roc_auc", 0.5
    held = HeldLabelSets

    def read(self, y: PerRow, n_rows: int, is_rare: Callable[[Array], Array]) -> ReadY:
        return read_label_sets(y, n_rows)

    def plain(self, y: PerRow, n_rows: int | None = None) -> Array:
        return move_sparse(read_label_sets(y, n_rows).flags, None).astype(np.int8).toarray()

    def for_estimator(self, estimator: Estimator, y: PerRow) -> Any:
        """y in a form that the estimator takes, which is seldom a sparse one."""
        takes_sparse = isinstance(last_step(estimator), OneVsRestClassifier | ClassifierChain)
        return y.toarray() if hasattr(y, "toarray") and not takes_sparse else y

    def balancing(self, y: Array, weights: Array | None, focus: Focus) -> Array:
        """Weigh each row as its rarest label asks, since it has one weight for all its labels."""
        weights = np.ones(len(y)) if weights is None else weights
        totals = weights @ y
        factors = np.maximum((y * (totals.max() / np.where(totals, totals, np.inf))).max(axis=1), 1)
        return factors / np.average(factors, weights=weights)

    def strata(self, y: Array) -> Array:
        """Each row's rarest label."""
        flags = np.c_[y[:, y.sum(axis=0).argsort(kind="stable")], np.ones(len(y), y.dtype)]
        return flags.argmax(axis=1)

    def outputs(
        self, model: Estimator, X: Table, y: PerRow = None, focus: Any = None
    ) -> Array | None:
        return label_scores(getattr(model, way)(X)) if (way := ranking_method(model)) else None

    def shares(self, y: PerRow, weights: Any) -> tuple[Array, Array]:
        """The labels, and for each the shares of the rows that lack it and that bear it."""
        labels = read_label_sets(y)
        flags = move_sparse(labels.flags, None)
        weights = checked_weights(1.0 if weights is None else weights, flags.shape[0])
        borne = flags.T @ weights / np.sum(weights)
        return labels.classes, np.c_[1 - borne, borne]

    def rescaled(self, probabilities: Any, factors: Array) -> Array:
        borne = label_scores(probabilities)
        odds = borne * factors[:, 1]
        total = odds + (1 - borne) * factors[:, 0]
        return np.divide(odds, total, out=borne.astype(np.float64), where=total > 0)

    def decided(self, probabilities: Array, labels: Array) -> Array:
        return (host_array(probabilities) > 0.5).astype(np.int64)

    def log_odds(self, probabilities: Array) -> Array:
        return np.log(np.maximum(probabilities, 1e-300) / np.maximum(1 - probabilities, 1e-300))
