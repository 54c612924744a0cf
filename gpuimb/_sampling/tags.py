"""scikit-learn's tags, with the fields that imbalanced-learn's tools read from a sampler."""

from dataclasses import dataclass, field

from sklearn.utils import InputTags, Tags, TargetTags


@dataclass
class SamplerInputTags(InputTags):  # type: ignore[misc]
    dataframe: bool = True


@dataclass
class SamplerTags:
    sample_indices: bool = False


@dataclass
class TagsOfSampler(Tags):  # type: ignore[misc]
    sampler_tags: SamplerTags = field(default_factory=SamplerTags)


def target_tags(kind: str) -> TargetTags:
    if kind == "label sets":
        return TargetTags(required=True, two_d_labels=True, multi_output=True, single_output=False)
    return TargetTags(required=True)
