"""What differs between the kinds of y."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from gpuimb._core.arrays import Array, Device
from gpuimb._core.recipe import Recipe
from gpuimb._core.types import Estimator, Label, PerRow, Table
from gpuimb.containers import Container, open_values

OF_LABELS = "accuracy", "precision", "recall", "f_measure", "g_mean", "mcc"
OF_SCORES = "roc_auc", "average_precision"


class Held(Protocol):
    """A Plan's own copy of the input's y. It is a NamedTuple, and is stored field by field."""

    @property
    def _fields(self) -> tuple[str, ...]: ...

    @property
    def exemplars(self) -> Any:
        """Some or all of y's rows, in the form in which y was given."""

    def built(self, recipe: Recipe, index: Any) -> Any:
        """The y of a recipe's output, in that form."""


class ReadY(Protocol):
    """A checked y, as a sampler's run sees it."""

    @property
    def container(self) -> Container: ...
    @property
    def classes(self) -> Array: ...
    @property
    def codes(self) -> Any: ...
    def counts(self) -> list[int]: ...
    def held(self, device: Device) -> Held: ...


def open_y(y: PerRow, n_rows: int | None = None, name: str = "y") -> Container:
    if y is None:
        raise ValueError("Resampling requires y to be passed, but the target y is None.")
    container = open_values(y, name)
    if n_rows is not None and len(container) != n_rows:
        raise ValueError(
            f"X has {n_rows:,} rows but y has {len(container):,}. Give one label for each row."
        )
    if len(container.shape) > 2 or not len(container) or not container.n_columns:
        raise ValueError(
            f"{name} has shape {container.shape}. Give one label, number or 0/1 row for each row."
        )
    return container


class Focus(NamedTuple):
    """What scores are about, beyond the rows that are scored."""

    positive: Label = None  # of two classes
    relevance: Any = None  # of a quantity, as a sampler's parameter or a fitted curve


class YKind(ABC):
    name: str
    weighted_name = "balanced weights"
    of_predictions: tuple[str, ...]  # the scores that it works out itself
    of_rankings: tuple[str, ...] = ()  # those that need a `ranking_method`
    usual_scores: tuple[str, ...]  # the first decides, unless the user says otherwise
    chance: tuple[str, float]  # a score, and the most that it can be for a model that knows nothing

    held: Any  # the class of what a Plan keeps

    @abstractmethod
    def read(self, y: PerRow, n_rows: int, is_rare: Callable[[Array], Array]) -> ReadY:
        """Check y for a sampler. `is_rare` is the sampler's, and only quantities need it."""

    @abstractmethod
    def plain(self, y: PerRow, n_rows: int | None = None) -> Array:
        """Check y, and return it as a NumPy array."""

    def for_estimator(self, estimator: Estimator, y: PerRow) -> Any:
        return y

    def positive(self, y: Array, pos_label: Label, *, is_required: bool = False) -> Any:
        if pos_label is not None:
            raise ValueError(f"pos_label is for two classes, and y has {self.name}. Omit it.")

    def focus(self, given: Focus, y: Array) -> Focus:
        """The focus, with what must be learnt from training rows, such as a relevance curve."""
        return given

    @abstractmethod
    def strata(self, y: Array) -> Array:
        """For each row, a code for what folds should share out evenly. The rarest comes first."""

    def never_held_out(self, y: Array) -> Array | None:
        """A mask of the rows that no model could learn about without them."""
        return None

    @abstractmethod
    def balancing(self, y: Array, weights: Array | None, focus: Focus) -> Array:
        """A factor for each row that does by weight what resampling does by number."""

    @abstractmethod
    def outputs(self, model: Estimator, X: Table, y: Array, focus: Focus) -> Array | None:
        """Each row's scores, or for a quantity its prediction. `y` is all the labels there are."""

    # The rest is for classifiers.

    def shares(self, y: PerRow, weights: Any) -> tuple[Array, Array]:
        """The labels, and each outcome's share of the rows or of their weight."""
        raise NotImplementedError

    def rescaled(self, probabilities: Any, factors: Array) -> Array:
        """Probabilities, each times its outcome's factor and normalised.

        `factors` is shaped as `shares`.
        """
        raise NotImplementedError

    def decided(self, probabilities: Array, labels: Array) -> Array:
        raise NotImplementedError

    def log_odds(self, probabilities: Array) -> Array:
        raise NotImplementedError
