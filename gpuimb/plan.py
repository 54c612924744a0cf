"""The Plan: what each output row is, before any is built."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import fields
from functools import cached_property
from importlib import import_module
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import DTypeLike
from sklearn.utils import check_random_state

from gpuimb._core.arrays import Array, as_indices, move, on_device, spans, stable_argsort, to_host
from gpuimb._core.passes import Passes
from gpuimb._core.recipe import Blend, Block, Layout, Noise, Recipe, Replayed, Take, Values, Voted
from gpuimb._core.rules import BOOLEAN, RANDOM_STATE, check_values, integer, one_of
from gpuimb._core.types import PerRow, Seed, Table
from gpuimb._inputs.memory import output_fitting
from gpuimb._inputs.pairing import (
    Paired,
    column_named,
    column_names,
    refuse_beside_stored,
    without_label,
)
from gpuimb._y import KINDS
from gpuimb._y.base import Held, ReadY
from gpuimb._y.classes import HeldClasses, read_labels
from gpuimb.backend.cpu import CpuBackend
from gpuimb.containers import Container, collected, is_dask, open_container, open_values
from gpuimb.containers.in_memory.cudf_frames import index_at
from gpuimb.containers.in_memory.pandas_index import Marks, is_reordered, marks_of
from gpuimb.containers.proxies import for_pickle, from_pickle, is_proxy

__all__ = ["Plan"]

# 2 adds voted and noisy blocks, targets other than classes, and the index's marks. 3 adds y's name,
# weights, and blocks with a point or bounds.
_FORMAT = 3
_LAYOUT = "numeric", "categorical", "dtype", "gaps"  # as they are stored
_BLOCKS = {"take": Take, "blend": Blend, "values": Values, "voted": Voted, "noise": Noise}
_BLOCKS["replayed"] = Replayed


def _identity(query: Any) -> Any:
    """What a lazy query is known again by: Dask's token, or for polars the object itself."""
    return import_module("dask.base").tokenize(query) if is_dask(query) else query


def _taken(values: Container, positions: Array | slice) -> Any:
    with on_device(values.device):
        return values.take(as_indices(positions, np), positions)


class Plan:
    """What a sampler decided: for each output row, where it comes from.

    Get one from `sampler.plan(X, y)`. It holds no rows of X, so it is small beside the output.
    Its arrays live on the input's device, and it pickles with host arrays.

    >>> import numpy as np
    >>> from gpuimb.over_sampling import SMOTE
    >>> X, y = np.array([[0.0], [1.0], [2.0], [10.0], [11.0]]), np.array([0, 0, 0, 1, 1])
    >>> plan = SMOTE(k_neighbors=1, random_state=0).plan(X, y)
    >>> plan.source, plan.partner
    (array([0, 1, 2, 3, 4, 3]), array([-1, -1, -1, -1, -1,  4]))
    >>> plan.carry(["a", "b", "c", "d", "e"])
    ['a', 'b', 'c', 'd', 'e', 'd']
    """

    _label_name: str | None = None
    _was_stored = False  # whether the input was a query that was run once
    _weights: Array | None = None
    _sources: tuple[list[Any], Any] = [], None

    def __init__(
        self, recipe: Recipe, layout: Layout, X: Container, y: ReadY, *, keeps_index: bool
    ) -> None:
        self._recipe, self._layout = recipe.on(X.device), layout
        self._weights = move(recipe.weights, X.device)
        self._input_shape, self._names, self._keeps_index = X.shape, X.names, keeps_index
        self._y: Held = y.held(X.device)
        # y's rows get X's labels where it has them, so that the two always line up.
        index = y.container.index if X.index is None else X.index
        self._input_index = X.index_marks or index  # or after pickling, its Marks
        self._index = index if keeps_index and y.container.index is not None else None
        self._spread = X.y_spreader(len(recipe), keeps_index)

    def _remember(self, given: Any, pair: Paired, X: Container) -> None:
        """Keep what it takes to read a lazy X again as it was read for this plan."""
        self._label_name, self._was_stored = pair.label_name, pair.was_stored
        if X.is_streamed:
            X.settle()
            self._sources = list(map(_identity, (given, without_label(given, pair.label_name)))), X

    def __len__(self) -> int:
        return len(self._recipe)

    def __repr__(self) -> str:
        return f"<Plan: {self._input_shape[0]:,} rows in, {len(self):,} out>"

    @property
    def _y_kind(self) -> str:
        return next(name for name, kind in KINDS.items() if isinstance(self._y, kind.held))

    def _per_row(self, value: Callable[[Block], Any], dtype: DTypeLike) -> Array:
        with on_device(self._recipe.device):
            return self._recipe.per_row(value, dtype)

    @cached_property
    def source(self) -> Array:
        """The input row that each output row is, or starts from. -1 for a centroid."""

        def rows(block: Block) -> Any:
            centroid = isinstance(block, Values) and not block.has_source
            return -1 if centroid else as_indices(block.source, self._recipe.xp)

        return self._per_row(rows, np.int64)

    @cached_property
    def partner(self) -> Array:
        """The input row that each output row moved toward, or -1."""
        return self._per_row(lambda block: block.arrays().get("partner", -1), np.int64)

    @cached_property
    def gap(self) -> Array:
        """How far it moved: 0 is the source, 1 the partner, and a negative gap is away from it."""
        return self._per_row(lambda block: block.arrays().get("gap", 0.0), np.float64)

    @cached_property
    def is_synthetic(self) -> Array:
        """Whether each output row is new. A copy of an input row is not."""
        return self._per_row(lambda block: not isinstance(block, Take), bool)

    @cached_property
    def weights(self) -> Array:
        """What each output row should weigh in training: 1, unless the sampler says otherwise."""
        return (
            self._per_row(lambda block: 1.0, np.float64) if self._weights is None else self._weights
        )

    @property
    def is_weighted(self) -> bool:
        """Whether the sampler gave its rows weights, without which they are biased."""
        return self._weights is not None

    @property
    def labels(self) -> Any:
        """The output's labels, in the form in which y was given: copied, blended or voted."""
        labels = self._labels_of(self._recipe, None)
        return labels if self._spread is None else self._spread(labels)

    def _index_for(self, index: Any, recipe: Recipe, positions: Any) -> Any:
        if index is None or not self._keeps_index:
            return positions
        if hasattr(index, "to_pandas"):
            return index_at(index, recipe.sources())
        return index.take(move(recipe.sources(), None))

    def _labels_of(self, recipe: Recipe, positions: Any) -> Any:
        with on_device(recipe.device):
            return self._y.built(recipe, self._index_for(self._index, recipe, positions))

    def _rows_of(self, X: Container, recipe: Recipe, positions: Any) -> Any:
        with on_device(recipe.device):
            index = self._index_for(X.index, recipe, positions)
        with on_device(X.device), output_fitting(X, len(recipe)):
            return X.build(recipe, self._layout, self._keeps_index if X.is_distributed else index)

    def _reopened(self, X: Table) -> Container:
        queries, first = self._sources
        given = _identity(X) if queries else None
        if any(
            query == given if isinstance(query, str) and is_dask(X) else query is X
            for query in queries
        ):
            return first
        if self._was_stored:
            refuse_beside_stored("this X, which is not the very table that the plan was made on,")
        container = open_container(without_label(X, self._label_name))
        if hasattr(first, "first_read") and hasattr(container, "first_read"):
            first.first_read.check_files(container.first_read.files)
        if self._label_name in (column_names(X) or ()) and len(container) == self._input_shape[0]:
            self._check_labels(column_named(X, str(self._label_name), "y"))
        container.settle()
        return container

    def _check_labels(self, y: PerRow) -> None:
        if isinstance(self._y, HeldClasses) and not np.array_equal(
            to_host(read_labels(y).codes), to_host(self._y.input_codes)
        ):
            raise ValueError(
                f"The column {self._label_name!r} does not hold the labels that this plan was made "
                "for, in their order. Put the rows back in order, or make the plan again."
            )

    def _open(self, X: Table) -> Container:
        container = X if isinstance(X, Container) else self._reopened(X)
        same_columns = container.shape[1:] == self._input_shape[1:] and (
            None in (container.names, self._names) or container.names == self._names
        )
        if len(container) != self._input_shape[0] or not (same_columns or self._recipe.only_takes):
            raise ValueError(
                f"This plan was made for an X of shape {self._input_shape}, and this one has shape "
                f"{container.shape} or other columns. Pass the same X; for weights or ids, use "
                "plan.carry."
            )
        self._check_order(container, "X")
        return container

    def _check_order(self, given: Container, name: str) -> None:
        if is_reordered(given.index_marks or given.index, self._input_index):
            raise ValueError(
                f"The index of {name} has the labels that this plan was made for, in another "
                "order, and a plan picks rows by position. Put them back in order, as "
                f"{name}.loc[index] does, or pass {name}.to_numpy() if they are in order already."
            )

    def _check_has_sources(self, purpose: str) -> None:
        if any(isinstance(b, Values) and not b.has_source for b in self._recipe.blocks):
            raise ValueError(
                f"Centroids have no source row to {purpose}. Use "
                "ClusterCentroids(voting='hard'), which keeps real rows."
            )

    def in_input_order(self) -> "Plan":
        """The same output rows, in the order of the input rows that they come from.

        Most under-samplers group their output by class, which loses the order of events. In the
        new plan, a copy or a new row comes straight after its source row.

        Returns
        -------
        Plan
            A new plan. This one is unchanged.

        Examples
        --------
        >>> from gpuimb.under_sampling import RandomUnderSampler
        >>> X, y = [[10], [11], [12], [13], [14]], [1, 0, 0, 1, 0]
        >>> plan = RandomUnderSampler(random_state=0).plan(X, y)
        >>> plan.apply(X), plan.in_input_order().apply(X)
        ([[14], [12], [10], [13]], [[10], [12], [13], [14]])
        """
        self._check_has_sources("take a place from")
        with on_device(self._recipe.device):
            plan = self._with_recipe(self._recipe.select(order := stable_argsort(self.source)))
            plan._weights = None if self._weights is None else self._weights[order]
        return plan

    def _with_recipe(self, recipe: Recipe) -> "Plan":
        """A copy with another recipe of as many rows.

        Its cached arrays, whose names are public, go.
        """
        plan = object.__new__(type(self))
        vars(plan).update({name: v for name, v in vars(self).items() if name.startswith("_")})
        plan._recipe = recipe
        return plan

    def apply(self, X: Table) -> Any:
        """Build the output from the X that the plan was made for, in X's own type and place.

        If y was a column's name, X may have that column or not. The output does not.
        """
        return self._rows_of(self._open(X), self._recipe, None)

    def carry(self, values: Any) -> Any:
        """Give each output row the weight, group or id of its source row."""
        if self._was_stored:
            refuse_beside_stored("values")
        container = (open_container if is_dask(values) else open_values)(values, "values")
        if len(container) != self._input_shape[0]:
            raise ValueError(
                f"The plan's input has {self._input_shape[0]:,} rows, but there are "
                f"{len(container):,} values. Give one for each input row."
            )
        self._check_has_sources("carry a value from")
        self._check_order(container, "values")
        carried = self._rows_of(container, Recipe([Take(self.source)], self._recipe.device), None)
        with suppress(TypeError):  # a list cannot be known again
            self.__dict__.setdefault("carried", WeakValueDictionary())[id(carried)] = carried
        return carried

    def batches(
        self,
        X: Table,
        batch_size: int,
        *,
        shuffle: bool = False,
        random_state: Seed = None,
        carry: Any = None,
        carry_for: str = "auto",
        drop_last: bool = False,
    ) -> Passes:
        """The output as `(X_batch, y_batch)` pairs, built one batch at a time.

        Every output row comes once. The last batch may be short, and `drop_last` leaves such a
        batch out. The result has a `len`. A loop over it resumes where the last one stopped, or
        starts again, shuffled anew, if that one finished. From a Dask collection or a LazyFrame,
        batches are ordinary arrays or frames in this process.

        `carry` adds a third item to each batch. It is a value for each input row, which output
        rows take from their sources, or else one for each output row. If there are as many of
        both, say which by `carry_for="input"` or `"output"`. A weighted Plan's batches end with
        their weights, unless those are what is carried.
        """
        rules = {"batch_size": integer(), "shuffle": BOOLEAN, "random_state": RANDOM_STATE}
        rules |= {"carry_for": one_of("auto", "input", "output"), "drop_last": BOOLEAN}
        check_values("Plan.batches", rules, locals())
        container, rng = self._open(X), check_random_state(random_state)
        carried = [] if carry is None else [self._for_each_output_row(carry, carry_for)]
        if self.is_weighted and carry is not self.weights:
            carried.append(open_values(self.weights, "weights"))
        n_rows = len(self) - len(self) % batch_size * drop_last

        def one_pass() -> Iterator[tuple[Any, ...]]:
            order = move(rng.permutation(len(self)), self._recipe.device) if shuffle else None
            return self._batches(container, n_rows, batch_size, order, carried)

        return Passes(one_pass, -(-n_rows // batch_size))

    def _for_each_output_row(self, values: Any, side: str) -> Container:
        made_here = [v for name, v in vars(self).items() if not name.startswith("_")]
        is_own = any(values is v for v in made_here) or id(values) in vars(self).get("carried", ())
        values, n_input = collected(values, "carry"), self._input_shape[0]
        n_values = len(container := open_values(values, "carry"))
        if side == "auto" and not is_own and n_values == len(self) == n_input:
            with on_device(self._recipe.device):
                is_unmoved = bool((self.source == self._recipe.xp.arange(n_input)).all())
            if not is_unmoved:
                raise ValueError(
                    f"The input and the output both have {n_input:,} rows, so carry could be for "
                    "either. Pass carry_for='input' or carry_for='output'."
                )
        if side == "input" or (side == "auto" and n_values != len(self)):
            return open_values(self.carry(values), "carry")
        if n_values != len(self):
            raise ValueError(
                f"carry has {n_values:,} values. Give one for each of the {len(self):,} output "
                "rows."
            )
        return container

    def _batches(
        self, X: Container, n_given: int, size: int, order: Array | None, carried: list[Container]
    ) -> Iterator[tuple[Any, ...]]:
        # Each pass over streamed rows fetches what many batches need: a quarter of the budget.
        n_rows = CpuBackend().working_memory / 4 / X.bytes_per_row if X.is_streamed else 0
        for run in spans(n_given, size * max(1, int(n_rows // size))):
            with on_device(self._recipe.device):
                whole = self._recipe.select(run if order is None else order[run])
                rows, local = X.localised(whole)
            for span in spans(len(whole), size):
                with on_device(self._recipe.device):
                    own = slice(run.start + span.start, run.start + span.stop)
                    positions = own if order is None else order[own]
                    recipes = local.select(span), whole.select(span)
                batch = (
                    self._rows_of(rows, recipes[0], positions),
                    self._labels_of(recipes[1], positions),
                )
                yield *batch, *(_taken(values, positions) for values in carried)

    def __getstate__(self) -> dict[str, Any]:
        """Plain values and host arrays only, so that no internal class is part of the format."""
        recipe, names = self._recipe.on(None), {kind: name for name, kind in _BLOCKS.items()}
        index: Any = getattr(self._index, "to_pandas", lambda: self._index)()
        exemplars = self._y.exemplars
        marks = None if self._input_index is None else marks_of(self._input_index)
        if is_proxy(exemplars):
            exemplars = exemplars.as_cpu_object()
        return {
            "format": _FORMAT,
            "blocks": [
                (names[type(block)], {f.name: getattr(block, f.name) for f in fields(block)})
                for block in recipe.blocks
            ],
            "order": recipe.order,
            "weights": move(self._weights, None),
            "layout": dict(zip(_LAYOUT, self._layout, strict=True)),
            "input_shape": self._input_shape,
            "names": self._names,
            "keeps_index": self._keeps_index,
            "label_name": self._label_name,
            "is_unsteady": self._was_stored,
            "index_marks": marks and tuple(marks),
            "target": self._y_kind,
            **{name: move(getattr(self._y, name), None) for name in self._y._fields[1:]},
            "exemplars": for_pickle(open_container(exemplars).portable(exemplars)),
            "index": for_pickle(index.as_cpu_object() if is_proxy(index) else index),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > _FORMAT:
            raise ValueError(
                f"This Plan has format {state['format']}, from a newer gpuimb. Upgrade to read it."
            )
        state = {name: from_pickle(value) for name, value in state.items()}
        blocks = [_BLOCKS[name](**parts) for name, parts in state["blocks"]]
        self._recipe, self._layout = (
            Recipe(blocks, None, state["order"]),
            Layout(*(state["layout"][name] for name in _LAYOUT)),
        )
        self._input_shape, self._names = state["input_shape"], state["names"]
        self._keeps_index, self._index = state["keeps_index"], state["index"]
        kind, marks = KINDS[state.get("target", "classes")].held, state.get("index_marks")
        self._y = kind(*(state[name] for name in kind._fields))
        self._input_index = marks and Marks(*marks)
        self._spread, self._label_name = None, state.get("label_name")
        self._weights = state.get("weights")
        self._was_stored = state.get("is_unsteady", False)
