"""What a sampler says of itself, in scikit-learn's tags."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from sklearn.utils import InputTags, Tags

from gpuimb._core.types import Estimator

Action: TypeAlias = Literal["over-sampling", "under-sampling", "clean-sampling", "bypass"]
YKindName: TypeAlias = Literal["classes", "label sets", "quantities"]


@dataclass
class SamplerInputTags(InputTags):  # type: ignore[misc]
    dataframe: bool = True


@dataclass(slots=True)
class SamplerTags:
    """All that a sampler tells gpuimb about itself. It is `__sklearn_tags__().sampler_tags`.

    To change one, override `__sklearn_tags__`, set it on what `super()` returns, and return that.

    Parameters
    ----------
    sample_indices : bool
        Whether it always sets `sample_indices_`.
    action : "over-sampling", "under-sampling", "clean-sampling" or "bypass"
        What `sampling_strategy` means, and so what `choose` gets as `targets`. The base class sets
        it. "bypass" gives no targets.
    y_kind : "classes", "label sets" or "quantities"
        What y is. `choose` then gets a `Data`, a `LabelSetData` or a `QuantityData`.
    reads : "distances", "values" or "nothing"
        What it needs of X. Distances need finite numbers. "values" takes text and missing values
        too, as trees do. With "nothing", X may hold anything.
    missing_categories : bool
        Whether a missing category may count as one more level.
    only_adds : bool
        Whether its output always starts with every input row. A GPU's host then copies those early.
    keeps_index : bool
        Whether a frame's rows keep their index labels under `keep_index="auto"`.
    restores_shares : bool
        Whether its weights undo its bias, so that a weighted learner's probabilities stay true.
        Weights reach the learner with this tag or without.
    may_miss : str
        If it can end off its targets by design, why, and what to do. A warning then gives that.
    """

    sample_indices: bool = False
    action: Action = "bypass"
    y_kind: YKindName = "classes"
    reads: Literal["distances", "values", "nothing"] = "distances"
    missing_categories: bool = True
    only_adds: bool = False
    keeps_index: bool = False
    restores_shares: bool = False
    may_miss: str = ""


@dataclass
class TagsOfSampler(Tags):  # type: ignore[misc]
    sampler_tags: SamplerTags = field(default_factory=SamplerTags)


def tags_of(sampler: Estimator) -> SamplerTags:
    """A sampler's tags. Of another library's sampler, only the action is known."""
    is_able = hasattr(sampler, "choose") and hasattr(sampler, "__sklearn_tags__")
    tags = getattr(sampler.__sklearn_tags__(), "sampler_tags", None) if is_able else None
    if isinstance(tags, SamplerTags):
        return tags
    return SamplerTags(action=getattr(sampler, "_sampling_type", "bypass"))
