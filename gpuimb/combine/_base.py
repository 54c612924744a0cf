"""What the combined samplers share: an over-sampler, and then a cleaning of its output."""

from typing import Any, ClassVar

from sklearn.base import clone

from gpuimb._core import rules
from gpuimb._core.arrays import Array
from gpuimb._core.tags import TagsOfSampler, tags_of
from gpuimb._core.types import Estimator, Seed
from gpuimb.base import BaseSampler
from gpuimb.extend import TableColumns
from gpuimb.over_sampling import SMOTE
from gpuimb.over_sampling.base import BaseOverSampler


def has_plan(part: Any) -> bool:
    return part is None or bool(getattr(part, "_follows_its_plan", False))


class BaseCombined(BaseSampler):
    _sampling_type = BaseOverSampler._sampling_type
    _rules: ClassVar = {
        **BaseOverSampler._rules,
        "metric": rules.METRIC,
        "smote": rules.Rule(
            "an over-sampler",
            lambda value: tags_of(value).action == BaseOverSampler._sampling_type,
        )
        & rules.having("fit_resample")
        | rules.NONE,
    }
    smote: Estimator
    random_state: Seed

    def _set_targets(
        self, classes: Array, sizes: list[int], codes: Array, overall: list[int] | None = None
    ) -> dict[int, int]:
        own = {
            name: getattr(self, name) for name in ("sampling_strategy", "random_state", "metric")
        }
        self.smote_: Any = SMOTE(**own) if self.smote is None else clone(self.smote)
        self.sampling_strategy_ = self.sampling_strategy  # as imbalanced-learn leaves it
        if not isinstance(self.smote_, BaseSampler):
            return {}
        rules.check_parameters(self.smote_)
        return self.smote_._set_targets(classes, sizes, codes, overall)

    def _categorical_columns(self, columns: TableColumns) -> list[int]:
        smote = vars(self).get("smote_") or clone(self.smote or SMOTE())
        is_ours = isinstance(smote, BaseSampler)
        return smote._categorical_columns(columns) if is_ours else columns.of_categories()

    def _note_levels(self, levels: list[tuple[str, Array]]) -> None:
        if isinstance(vars(self).get("smote_"), BaseSampler):
            self.smote_._note_levels(levels)

    def _pairs(self, sizes: list[int], targets: dict[int, int]) -> float:
        return float(sum(sizes) + sum(targets.values())) ** 2 / 2

    def __sklearn_tags__(self) -> TagsOfSampler:
        tags = super().__sklearn_tags__()
        tags.sampler_tags.missing_categories = tags_of(self.smote).missing_categories
        return tags
