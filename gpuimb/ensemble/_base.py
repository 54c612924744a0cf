"""What the ensembles share: checked input, balanced draws, and answers in the input's place."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, NamedTuple

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuimb._core import rules
from gpuimb._core.arrays import Array, move, namespace, on_device, to_host
from gpuimb._core.text import plain_label
from gpuimb._core.types import Estimator, PerRow, Table
from gpuimb._inputs.features import check_table, numeric_matrix, record_columns
from gpuimb._inputs.pairing import paired, without_label
from gpuimb._interop.answers import (
    device_of_rows,
    in_blocks,
    is_boosted_trees,
    is_too_large_to_copy,
    is_tree,
)
from gpuimb._interop.estimators import cloned, names_columns
from gpuimb._interop.fitting import accuracy_of, checked_weights, weight_keyword
from gpuimb._interop.parallel import in_parallel
from gpuimb._interop.placement import host_array, labels_at, on_host, place_of, placed_for, rows_of
from gpuimb._sampling.strategy import resolve_strategy
from gpuimb._y.classes import read_labels
from gpuimb.backend.cpu import CpuBackend
from gpuimb.containers import Container, answer_for, open_container
from gpuimb.containers.base import distinct
from gpuimb.ensemble._streamed import Drawn, Fetched, StreamedRows
from gpuimb.pipeline import make_pipeline
from gpuimb.under_sampling.base import BaseUnderSampler

LEARNER = rules.having("fit", "predict") | rules.NONE
COUNT_OR_SHARE = rules.integer() | rules.number(0, 1, above=True)
LARGEST_SEED = 2**31 - 1
_THREADED_CELLS = 2**20  # below this, members mostly wait for the interpreter lock


class Training(NamedTuple):
    X: Table  # an array, a CSR matrix or a host frame, wherever the input was; or StreamedRows
    codes: Array  # on the host, as are the weights and every row index
    weights: Array | None
    by_class: list[Array]  # each class's rows

    def rows_of_X(self, rows: Array) -> Any:
        is_elsewhere = isinstance(self.X, StreamedRows | Fetched)
        return self.X.take(rows) if is_elsewhere else rows_of(self.X, rows)

    @property
    def is_streamed(self) -> bool:
        return isinstance(self.X, StreamedRows)

    def answers(self, answer: Callable[[Any], Array]) -> Array:
        """A function's value for every row, on the host."""
        return self.X.answers(answer) if self.is_streamed else to_host(in_blocks(answer, self.X))

    def read_as(self, convert: Callable[[Any], Any]) -> "Training":
        """The rows as a learner reads them: converted once if they are few, and else as they are
        read.
        """
        if is_too_large_to_copy(self.X):
            return self
        if not self.is_streamed:
            return self._replace(X=convert(self.X))
        read = self.X.read
        return self._replace(X=StreamedRows(self.X.container, lambda rows: convert(read(rows))))

    def require_memory(self, who: str, why: str) -> None:
        if self.is_streamed:
            raise self.X.container.refusal(who, why)

    def weights_of(self, rows: Array) -> Array | None:
        return None if self.weights is None else self.weights[rows]


def rows_by_class(codes: Array) -> list[Array]:
    return [np.flatnonzero(codes == code) for code in range(int(codes.max()) + 1)]


def draw(sampler: Estimator, codes: Array, by_class: list[Array], n_features: int) -> Array:
    """Fit a RandomUnderSampler and return its rows, without reading all labels for each member."""
    rules.check_parameters(sampler)
    targets = sampler._set_targets(np.arange(len(by_class)), list(map(len, by_class)), codes)
    rng, kept = check_random_state(sampler.random_state), list(by_class)
    for code, n in sorted(targets.items()):
        size = len(kept[code])
        drawn = rng.randint(0, size, n) if sampler.replacement else rng.permutation(size)[:n]
        kept[code] = kept[code][drawn]
    sampler.n_features_in_, sampler.sample_indices_ = n_features, np.concatenate(kept)
    return sampler.sample_indices_


def read_classes(y: PerRow, n_rows: int | None = None) -> tuple[Array, Array]:
    """The sorted labels, and each row's place among them, on the host."""
    labels = read_labels(y, n_rows)
    if labels.is_one_hot:
        raise ValueError("y is one-hot, and an ensemble takes one label a row. Use y.argmax(1).")
    if len(labels.classes) < 2:
        raise ValueError(
            f"y has only one class, {plain_label(labels.classes[0])!r}, so there is nothing to "
            "balance. Give rows of at least two classes."
        )
    if len(labels.container.shape) == 2:
        # scikit-learn's estimator checks look for these first words.
        message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
    return labels.classes, to_host(labels.codes)


def strategy_in_codes(strategy: Any, classes: Array, codes: Array, kind: str) -> Any:
    """A `sampling_strategy` that names labels, put in terms of the codes that members see."""
    if callable(strategy):
        return _ByLabel(strategy, classes)
    if not isinstance(strategy, Mapping):
        return strategy
    sizes = dict(zip(classes, np.bincount(codes).tolist(), strict=True))
    resolve_strategy(strategy, sizes, kind, lambda function: function)  # errors name the labels
    return _keyed_by_code(strategy, classes)


def _keyed_by_code(sizes: Mapping[Any, int], classes: Array) -> dict[Any, int]:
    code_of = {label: code for code, label in enumerate(classes)}
    if absent := [plain_label(label) for label in sizes if label not in code_of]:
        raise ValueError(f"sampling_strategy names {absent}, which y does not hold. Drop them.")
    return {code_of[label]: size for label, size in sizes.items()}


class _ByLabel:
    def __init__(self, function: Callable[[Array], Mapping[Any, int]], classes: Array) -> None:
        self.function, self.classes = function, classes

    def __call__(self, codes: Array) -> dict[Any, int]:
        return _keyed_by_code(self.function(self.classes[codes]), self.classes)


def as_pipelines(samplers: list[Any], learners: list[Any]) -> list[Any]:
    """The members as pipelines of shallow copies, so that refitting one leaves the
    ensemble alone.
    """
    return [make_pipeline(*map(copy, pair)) for pair in zip(samplers, learners, strict=True)]


def share_of(value: Any, whole: int) -> int:
    """How many of a total are meant: an int is a count, a float a share, and None all."""
    if value is None:
        return whole
    return int(value) if isinstance(value, Integral) else max(int(value * whole), 1)


def scored_rows(votes: Array) -> Array:
    """Which rows got an out-of-bag vote."""
    scored = votes.sum(axis=1) > 0
    if not scored.all():
        warnings.warn(
            f"{int((~scored).sum()):,} rows got no out-of-bag vote, since every member saw them, "
            "and oob_score_ leaves them out. Raise n_estimators, or cross-validate instead.",
            UserWarning,
            stacklevel=4,
        )
    return scored


def mean_importances(
    learners: list[Any],
    n_features: int,
    features: list[Array] | None = None,
    weights: list[float] | None = None,
) -> Array:
    """The learners' mean importances, given each one's columns. Without any, an AttributeError."""
    table = np.zeros((len(learners), n_features))
    for position, learner in enumerate(learners):
        columns = np.arange(n_features) if features is None else features[position]
        np.add.at(table[position], columns, host_array(learner.feature_importances_))
    return np.average(table, axis=0, weights=weights)


class BaseEnsemble(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    _rules: ClassVar[dict[str, rules.Rule]] = {
        "n_estimators": rules.integer(1, 10**6),
        "sampling_strategy": BaseUnderSampler._rules["sampling_strategy"],
        "replacement": rules.BOOLEAN,
        "warm_start": rules.BOOLEAN,
        "n_jobs": rules.N_JOBS,
        "random_state": rules.RANDOM_STATE,
        "verbose": rules.integer(0) | rules.BOOLEAN,
    }
    _keeps_frames = False  # whether the members were fitted on a frame
    _label_name: str | None = None

    def _learner(self) -> Any:
        """The unfitted model that each member clones."""
        raise NotImplementedError

    def _probabilities(self, X: Table) -> Array:
        """Each class's probability for rows that are already checked, on their own device."""
        raise NotImplementedError

    def predict_proba(self, X: Table) -> Array:
        """Each class's probability, in the order of `classes_`, on X's device."""
        return self._answer(self._probabilities, X)

    def predict_log_proba(self, X: Table) -> Array:
        """The logarithm of `predict_proba`."""

        def logarithms(rows: Any) -> Array:
            table = self._probabilities(rows)
            with np.errstate(divide="ignore"):
                return namespace(table).log(table)

        return self._answer(logarithms, X)

    def predict(self, X: Table) -> Array:
        """The likeliest class of each row, on X's device unless the labels are text."""
        return self._answer(lambda rows: self._labels(self._probabilities(rows)), X)

    def score(self, X: Table, y: PerRow, sample_weight: PerRow = None) -> float:
        """Plain accuracy. On imbalanced data, prefer the scores in `gpuimb.metrics`."""
        return accuracy_of(self, X, y, sample_weight)

    def _labels(self, scores: Array) -> Array:
        return labels_at(self.classes_, scores.argmax(axis=1), device_of_rows(scores))

    def _answer(self, function: Callable[[Any], Array], X: Table) -> Array:
        check_is_fitted(self)
        X = without_label(X, self._label_name)
        container: Any = open_container(X)
        if container.is_streamed:
            return container.answers(partial(self._answer, function))
        rows = self._checked_rows(X, container, fitting=False)
        with on_device(device_of_rows(rows)):
            answer = in_blocks(function, rows)
        return answer_for(
            X, move(answer, container.device if answer.dtype.kind in "biuf" else None)
        )

    def _finiteness(self) -> bool | str:
        """Which of NaN and inf the learner refuses.

        X is checked once, as a member sees only some rows.
        """
        learner = self._learner()
        if hasattr(learner, "steps") or not hasattr(learner, "__sklearn_tags__"):
            return False
        if not get_tags(learner).input_tags.allow_nan:
            return True
        return "allow-nan" if is_tree(learner) else False

    def _needs_frame(self, X: Container) -> bool:
        """Whether an array would lose what the learner needs: categories, text or names."""
        if X.names is None or self._has_plain_trees():
            return False
        is_numeric = distinct(X.kinds()) <= {"number", "boolean"}
        return not is_numeric or names_columns(self._learner(), X.names)

    def _read_rows(self, X: Table, *, fitting: bool) -> Any:
        X = without_label(X, self._label_name)
        return self._checked_rows(X, open_container(X), fitting=fitting)

    def _checked_rows(self, X: Table, container: Any, *, fitting: bool) -> Any:
        finite = self._finiteness()
        if container.is_streamed:
            raise container.refusal("A staged answer", "keeps every row's votes in memory")
        if fitting and not self._is_growing():
            self._keeps_frames = self._needs_frame(container)
        if self._keeps_frames and container.names is not None:
            X = placed_for(self._learner(), X)
            if place_of(X) is None:
                return validate_data(self, X, reset=fitting, skip_check_array=True)
            self._check_columns(container, fitting=fitting)
            return X
        if container.device is None or not distinct(container.kinds()) <= {"number", "boolean"}:
            checks = {"accept_sparse": "csr", "dtype": None, "ensure_all_finite": finite}
            return validate_data(self, on_host(X), reset=fitting, **checks)
        check_table(container)
        if finite:
            numeric_matrix(container, has_missing=finite == "allow-nan")
        self._check_columns(container, fitting=fitting)
        with on_device(container.device):
            return container.csr if hasattr(container, "csr") else container.plain()

    def _check_columns(self, container: Container, *, fitting: bool) -> None:
        if fitting:
            record_columns(self, container)
        known = getattr(self, "feature_names_in_", None)
        if container.n_columns != self.n_features_in_ or (
            known is not None and container.names not in (None, known.tolist())
        ):
            raise ValueError(
                f"X has {container.n_columns} columns, and they are not the {self.n_features_in_} "
                f"that {type(self).__name__} was fitted on. Give the same ones, in the same order."
            )

    def _read_training(self, X: Table, y: PerRow, sample_weight: PerRow) -> Training:
        rules.check_parameters(self)
        cloned(self._learner())
        X, y, self._label_name, *_ = pair = paired(X, y)
        sample_weight = pair.in_step(sample_weight, "sample_weight")
        container: Any
        container, y = pair.opened()
        if container.is_streamed:
            self._read_rows(container.first_row(), fitting=True)
            rows = StreamedRows(container, partial(copy(self)._read_rows, fitting=False))
        else:
            rows = self._checked_rows(X, container, fitting=True)
        classes, codes = read_classes(y, rows.shape[0])
        if self._is_growing() and not np.array_equal(classes, self.classes_):
            raise ValueError(
                "y has other classes than the members so far were fitted on. Set warm_start=False."
            )
        weights = checked_weights(sample_weight, len(codes))
        if weights is not None:
            weight_keyword(self._learner())
        self.classes_: Array = classes
        self.n_classes_ = len(classes)
        return Training(rows, codes, weights, rows_by_class(codes))

    def _fitted_apart(
        self,
        data: Training,
        seeds: list[Any],
        drawn: Callable[[Training, Any], Drawn],
        fitted: Callable[[Training, Drawn], Any],
    ) -> list[Any]:
        """Fit, in parallel, members whose draws do not depend on one another."""
        if not data.is_streamed:
            return list(self._in_parallel(lambda s: fitted(data, drawn(data, s)), seeds, data.X))
        members: list[Any] = []
        for group, rows in data.X.in_groups(drawn(data, seed) for seed in seeds):
            members += self._in_parallel(partial(fitted, data._replace(X=rows)), group, rows.X)
        return members

    def _is_growing(self) -> bool:
        return bool(getattr(self, "warm_start", False)) and hasattr(self, "estimators_")

    def _n_members_kept(self) -> int:
        n_kept = len(self.estimators_) if self._is_growing() else 0
        if n_kept > self.n_estimators:
            raise ValueError(
                f"n_estimators={self.n_estimators}, but warm_start keeps the {n_kept} members "
                "already fitted. Raise n_estimators, or set warm_start=False."
            )
        if n_kept == self.n_estimators:
            message = "warm_start is set and n_estimators has not grown, so nothing was fitted."
            warnings.warn(message, UserWarning, stacklevel=3)
        return n_kept

    def _n_jobs_for(self, X: Table) -> int:
        """How many members to fit at once.

        Unless asked, only trees get threads, having none themselves.
        """
        n_jobs: int = effective_n_jobs(self.n_jobs)
        worthwhile = X.shape[0] * X.shape[1] >= _THREADED_CELLS and self._has_plain_trees()
        if self.n_jobs is None and n_jobs == 1 and worthwhile:
            return CpuBackend().n_threads
        return n_jobs

    def _has_plain_trees(self) -> bool:
        """Whether the learners are scikit-learn's trees, which read only numbers and use one
        thread.
        """
        return is_tree(self._learner()) or is_boosted_trees(self._learner())

    def _in_parallel(self, function: Callable[[Any], Any], items: Any, X: Table) -> Iterator[Any]:
        """Map a function over jobs, in order.

        Threads share X, where processes would each need a copy.
        """
        verbose, device = int(getattr(self, "verbose", 0)), device_of_rows(X)
        n_jobs = self._n_jobs_for(X)
        return in_parallel(function, items, device, n_jobs, prefer="threads", verbose=verbose)

    def __sklearn_tags__(self) -> Any:
        tags, learner = super().__sklearn_tags__(), self._learner()
        if hasattr(learner, "__sklearn_tags__"):
            takes = get_tags(learner).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = takes.sparse, takes.allow_nan
        return tags


class HasMembers:
    """Index and iterate over `estimators_`, as with scikit-learn's ensembles."""

    estimators_: list[Any]

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, position: int) -> Any:
        return self.estimators_[position]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)
