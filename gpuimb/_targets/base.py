"""What differs between the kinds of y."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from gpuimb._core.arrays import Array


class About(NamedTuple):
    """What scores are about, beyond the rows that are scored."""

    positive: Any = None  # of two classes
    relevance: Any = None  # of a quantity, as a sampler's parameter or a fitted curve


def ranking_method(model: Any) -> str | None:
    return next((m for m in ("predict_proba", "decision_function") if hasattr(model, m)), None)


class TargetKind(ABC):
    name: str
    weighted_name = "balanced weights"
    of_predictions: tuple[str, ...]  # the scores that it works out itself
    of_rankings: tuple[str, ...] = ()  # those that need a `ranking_method`
    usual_scores: tuple[str, ...]  # the first decides, unless the user says otherwise
    chance: tuple[str, float]  # a score, and the most that it can be for a model that knows nothing

    @abstractmethod
    def plain(self, y: Any, n_rows: int | None = None) -> Array:
        """Checked, as a NumPy array."""

    def for_estimator(self, estimator: Any, y: Any) -> Any:
        return y

    def positive(self, y: Array, pos_label: Any, *, is_required: bool = False) -> Any:
        if pos_label is not None:
            raise ValueError(f"pos_label is for two classes, and y has {self.name}. Omit it.")

    def about(self, given: About, y: Array) -> About:
        """With what it learns from training rows."""
        return given

    @abstractmethod
    def splitter(self, n_splits: int, **shuffling: Any) -> Any: ...

    @abstractmethod
    def strata(self, y: Array) -> Array:
        """For each row, a code for what folds should share out evenly. The rarest comes first."""

    def never_held_out(self, y: Array) -> Array | None:
        """A mask of the rows that no model could learn about without them."""
        return None

    @abstractmethod
    def balancing(self, y: Array, weights: Array | None, about: About) -> Array:
        """A factor for each row that does by weight what resampling does by number."""

    @abstractmethod
    def scores(
        self, model: Any, X: Any, y: Array, weights: Array | None, about: About, ranked: bool
    ) -> dict[str, float]: ...

    @abstractmethod
    def outputs(self, model: Any, X: Any, y: Array, about: About) -> Array | None:
        """Each row's scores, or for a quantity its prediction. `y` is all the labels there are."""

    # The rest is for classifiers.

    def shares(self, y: Any, weights: Any) -> tuple[Array, Array]:
        """The labels, and each outcome's share of the rows or of their weight."""
        raise NotImplementedError

    def rescaled(self, probabilities: Any, factors: Array) -> Array:
        """With each outcome's multiplied by its factor, in the shape of `shares`."""
        raise NotImplementedError

    def decided(self, probabilities: Array, labels: Array) -> Array:
        raise NotImplementedError

    def log_odds(self, probabilities: Array) -> Array:
        raise NotImplementedError
