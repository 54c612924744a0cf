"""What a Plan keeps of y, and the one place where a recipe's labels are copied, blended or voted.

Each kind holds the input's labels, and builds any recipe's from them in the form y came in.
"""

from typing import Any, NamedTuple, TypeAlias

from gpuimb._core.arrays import Array, Device, move, move_sparse, namespace_on, on_device
from gpuimb._core.recipe import Block, Layout, Recipe, Voted
from gpuimb._inputs.label_sets import LabelSets, flags_from, flags_where
from gpuimb._inputs.labels import Labels, labels_from
from gpuimb._inputs.quantities import Quantities
from gpuimb.backend.building.sparse import assembled
from gpuimb.containers import Container, open_values

Target: TypeAlias = Labels | LabelSets | Quantities


class HeldClasses(NamedTuple):
    """A row has its source's class."""

    exemplars: Any  # a row of y for each class
    input_codes: Array

    def built(self, recipe: Recipe, index: Any) -> Any:
        return labels_from(self.exemplars, recipe.lookup(self.input_codes), index)


class HeldQuantities(NamedTuple):
    """The target is built as one more numeric column of X would be."""

    exemplars: Any  # all of y

    def built(self, recipe: Recipe, index: Any) -> Any:
        container = open_values(self.exemplars, "y")
        with on_device(container.device):
            return container.build(recipe.for_target(), Layout(), index)


class HeldLabelSets(NamedTuple):
    """A row has its source's labels, or those that its voters give it."""

    exemplars: Any  # one row of y
    indptr: Array  # with `indices`, each input row's labels
    indices: Array

    def built(self, recipe: Recipe, index: Any) -> Any:
        container = open_values(self.exemplars, "y")
        flags = flags_from(self.indptr, self.indices, container.n_columns)
        rows = assembled(recipe, lambda block: flags_of(block, flags))
        with on_device(container.device):
            return container.from_flags(move_sparse(rows, container.device), index)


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


Held: TypeAlias = HeldClasses | HeldQuantities | HeldLabelSets
KINDS: dict[str, Any] = {
    "classes": HeldClasses,
    "quantities": HeldQuantities,
    "label sets": HeldLabelSets,
}


def _first_rows(y: Container, n: int) -> Any:
    with on_device(y.device):
        return y.take(namespace_on(y.device).arange(n))


def held(y: Target, device: Device) -> Held:
    """A copy, so that a later change to the caller's y does not change the Plan."""
    if isinstance(y, LabelSets):
        parts = (move(part, device) for part in (y.flags.indptr, y.flags.indices))
        return HeldLabelSets(_first_rows(y.container, 1), *parts)
    if isinstance(y, Quantities):
        return HeldQuantities(_first_rows(y.container, len(y.container)))
    return HeldClasses(y.exemplars(), move(y.codes, device))
