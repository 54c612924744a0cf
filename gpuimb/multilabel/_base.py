"""What the multi-label samplers share: which labels are rare."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from gpuimb._core import rules
from gpuimb._core.arrays import Array
from gpuimb._core.recipe import Recipe
from gpuimb._core.tags import TagsOfSampler, tags_of
from gpuimb._core.text import plain_label
from gpuimb._core.warn import warn
from gpuimb.base import BaseSampler
from gpuimb.extend import Data, LabelSetData, trusted
from gpuimb.multilabel._ratios import mean_ratio, ratios_of, refuse_empty_labels

_WORSE = 1.05


class BaseMultilabelSampler(BaseSampler):
    _rules: ClassVar = {"scarce_labels": rules.one_of("raise", "allow")}
    scarce_labels: str

    @trusted
    def choose(self, data: Data, targets: dict[int, int]) -> Recipe:
        """The method itself, which gpuimb calls. `targets` has each rare label's row count."""
        assert isinstance(data, LabelSetData)
        recipe = self._resample(data, list(targets))
        sizes, before = data.sizes_after(recipe), mean_ratio(self.imbalance_ratios_)
        if any(sizes) and (after := mean_ratio(ratios_of(sizes))) > _WORSE * before:
            warn(
                f"{type(self).__name__} left the labels less balanced: their mean imbalance ratio "
                f"went from {before:.3g} to {after:.3g}, because each row brings all its labels. "
                "Try another sampler, or weights and a threshold for each label."
            )
        return recipe

    @abstractmethod
    def _resample(self, data: LabelSetData, rare: list[int]) -> Recipe: ...

    def _pairs(self, sizes: list[int], targets: dict[int, int]) -> float:
        return (
            sum(float(size) ** 2 for size in targets.values())
            if tags_of(self).reads != "nothing"
            else 0.0
        )

    def _set_targets(
        self, classes: Array, sizes: list[int], codes: Any, overall: None = None
    ) -> dict[int, int]:
        ratios = ratios_of(sizes)
        if self.scarce_labels == "raise":
            refuse_empty_labels(classes, ratios, ", or set scarce_labels='allow'")
        rare = np.flatnonzero(np.isfinite(ratios) & (ratios > mean_ratio(ratios))).tolist()
        self.imbalance_ratios_ = ratios
        self.sampling_strategy_ = {plain_label(classes[code]): sizes[code] for code in rare}
        return {code: sizes[code] for code in rare}

    def __sklearn_tags__(self) -> TagsOfSampler:
        tags = super().__sklearn_tags__()
        tags.sampler_tags.y_kind = "label sets"
        tags.target_tags.two_d_labels = tags.target_tags.multi_output = True
        tags.target_tags.single_output = False
        return tags
