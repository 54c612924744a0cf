"""The Plan: what each output row is, before any is built."""

from collections.abc import Callable, Iterator
from dataclasses import fields
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from gpuimb._core.arrays import Array, as_indices, move, on_device, spans
from gpuimb._core.recipe import Blend, Block, Layout, Recipe, Take, Values
from gpuimb._core.rules import BOOLEAN, RANDOM_STATE, check_values, integer
from gpuimb._inputs.labels import Labels, labels_from
from gpuimb._inputs.memory import output_fitting
from gpuimb.containers import Container, open_container
from gpuimb.containers.proxies import for_pickle, from_pickle, is_proxy

__all__ = ["Plan"]

_FORMAT = 1
_LAYOUT = "numeric", "categorical", "dtype", "gaps"  # as they are stored
_BLOCKS = {"take": Take, "blend": Blend, "values": Values}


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

    def __init__(
        self, recipe: Recipe, layout: Layout, X: Container, y: Labels, *, keeps_index: bool
    ) -> None:
        self._recipe, self._layout = recipe.on(X.device), layout
        self._input_shape, self._names, self._keeps_index = X.shape, X.names, keeps_index
        self._input_codes = move(y.codes, X.device)
        self._exemplars = y.exemplars()
        # y's rows get X's labels where it has them, so that the two always line up.
        index = y.container.index if X.index is None else X.index
        self._index = index if keeps_index and y.container.index is not None else None
        self._spread = X.label_spreader(len(recipe), keeps_index)

    def __len__(self) -> int:
        return len(self._recipe)

    def __repr__(self) -> str:
        return f"<Plan: {self._input_shape[0]:,} rows in, {len(self):,} out>"

    def _per_row(self, value: Callable[[Block], Any], dtype: Any) -> Array:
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

    @property
    def labels(self) -> Any:
        """The output's labels, in the form in which y was given."""
        labels = self._labels_of(self._recipe, None)
        return labels if self._spread is None else self._spread(labels)

    def _row_labels(self, index: Any, recipe: Recipe, positions: Any) -> Any:
        if index is None or not self._keeps_index:
            return positions
        on_gpu = hasattr(index, "to_pandas")
        return index.take(recipe.sources() if on_gpu else move(recipe.sources(), None))

    def _labels_of(self, recipe: Recipe, positions: Any) -> Any:
        with on_device(recipe.device):
            index = self._row_labels(self._index, recipe, positions)
            return labels_from(self._exemplars, recipe.lookup(self._input_codes), index)

    def _rows_of(self, X: Container, recipe: Recipe, positions: Any) -> Any:
        with on_device(recipe.device):
            index = self._row_labels(X.index, recipe, positions)
        with on_device(X.device), output_fitting(X, len(recipe)):
            return X.build(recipe, self._layout, self._keeps_index if X.is_distributed else index)

    def _open(self, X: Any) -> Container:
        container = X if isinstance(X, Container) else open_container(X)
        same_columns = container.shape[1:] == self._input_shape[1:] and (
            None in (container.names, self._names) or container.names == self._names
        )
        if len(container) != self._input_shape[0] or not (same_columns or self._recipe.only_takes):
            raise ValueError(
                f"This plan was made for an X of shape {self._input_shape}, and this one has shape "
                f"{container.shape} or other columns. Pass the same X; for weights or ids, use "
                "plan.carry."
            )
        return container

    def apply(self, X: Any) -> Any:
        """Build the output from the X that the plan was made for, in X's own type and place."""
        return self._rows_of(self._open(X), self._recipe, None)

    def carry(self, values: Any) -> Any:
        """Give each output row the weight, group or id of its source row."""
        container = open_container(values, "values")
        if len(container) != self._input_shape[0]:
            raise ValueError(
                f"The plan's input has {self._input_shape[0]:,} rows, but there are "
                f"{len(container):,} values. Give one for each input row."
            )
        if any(isinstance(b, Values) and not b.has_source for b in self._recipe.blocks):
            raise ValueError(
                "Centroids have no source row to carry a value from. Use "
                "ClusterCentroids(voting='hard'), which keeps real rows."
            )
        return self._rows_of(container, Recipe([Take(self.source)], self._recipe.device), None)

    def batches(
        self, X: Any, batch_size: int, *, shuffle: bool = False, random_state: Any = None
    ) -> Iterator[tuple[Any, Any]]:
        """Yield the output as `(X_batch, y_batch)` pairs, building one batch at a time.

        Every output row comes exactly once. The last batch may be short.
        """
        rules = {"batch_size": integer(), "shuffle": BOOLEAN, "random_state": RANDOM_STATE}
        check_values("Plan.batches", rules, locals())
        container = self._open(X)
        if container.is_distributed:
            raise NotImplementedError(
                "X is a Dask collection, whose partitions are already batches. Iterate over "
                "plan.apply(X).partitions instead."
            )
        order = check_random_state(random_state).permutation(len(self)) if shuffle else None
        return self._batches(container, batch_size, move(order, self._recipe.device))

    def _batches(self, X: Container, size: int, order: Array | None) -> Iterator[tuple[Any, Any]]:
        for span in spans(len(self), size):
            with on_device(self._recipe.device):
                positions = span if order is None else order[span]
                recipe = self._recipe.select(positions)
            yield self._rows_of(X, recipe, positions), self._labels_of(recipe, positions)

    def __getstate__(self) -> dict[str, Any]:
        """Plain values and host arrays only, so that no internal class is part of the format."""
        recipe, names = self._recipe.on(None), {kind: name for name, kind in _BLOCKS.items()}
        index: Any = getattr(self._index, "to_pandas", lambda: self._index)()
        exemplars = self._exemplars
        if is_proxy(exemplars):
            exemplars = exemplars.as_cpu_object()
        return {
            "format": _FORMAT,
            "blocks": [
                (names[type(block)], {f.name: getattr(block, f.name) for f in fields(block)})
                for block in recipe.blocks
            ],
            "order": recipe.order,
            "layout": dict(zip(_LAYOUT, self._layout, strict=True)),
            "input_shape": self._input_shape,
            "names": self._names,
            "keeps_index": self._keeps_index,
            "input_codes": move(self._input_codes, None),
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
        self._input_codes, self._exemplars = state["input_codes"], state["exemplars"]
        self._spread = None
