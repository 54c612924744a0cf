"""The kinds of y: classes, label matrices and quantities, as models and comparisons treat them."""

from collections.abc import Iterable
from typing import Any

from sklearn.base import is_classifier, is_regressor

from gpuimb._core.tags import tags_of
from gpuimb._inputs.labels import is_one_hot, open_target
from gpuimb._interop.samplers import samplers_in
from gpuimb._targets.base import About, TargetKind
from gpuimb._targets.classes import ClassKind
from gpuimb._targets.label_sets import LabelSetKind
from gpuimb._targets.quantities import QuantityKind

__all__ = ["KINDS", "About", "TargetKind", "kind_of"]

KINDS: dict[str, TargetKind] = {
    kind.name: kind for kind in (ClassKind(), LabelSetKind(), QuantityKind())
}


def kind_of(samplers: Iterable[Any], estimator: Any, y: Any) -> TargetKind:
    """What the samplers and the estimator say, or else y's own shape."""
    said: dict[str, str] = {
        tags_of(step).y_kind: type(step).__name__
        for sampler in samplers
        for step in samplers_in(sampler)
        if getattr(step, "_follows_its_plan", False)
    }
    if hasattr(estimator, "__sklearn_tags__") and is_regressor(estimator):
        said["quantities"] = type(estimator).__name__
    elif (
        "quantities" in said and hasattr(estimator, "__sklearn_tags__") and is_classifier(estimator)
    ):
        said["classes"] = type(estimator).__name__
    if len(said) > 1:
        raise ValueError(
            " and ".join(f"{who} is for {kind}" for kind, who in said.items())
            + ". Use samplers and an estimator for one kind of y."
        )
    if said:
        return KINDS[next(iter(said))]
    target = open_target(y)
    return KINDS["classes" if target.n_columns == 1 or is_one_hot(target) else "label sets"]
