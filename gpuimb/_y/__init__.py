"""The three kinds of y, one in each file: how it is read, held by a Plan, weighed and decided."""

from collections.abc import Iterable
from typing import Any

from sklearn.base import is_classifier, is_regressor

from gpuimb._core.tags import tags_of
from gpuimb._core.types import Estimator, PerRow
from gpuimb._interop.samplers import samplers_in
from gpuimb._y.base import Focus, YKind, open_y
from gpuimb._y.classes import ClassKind, is_one_hot
from gpuimb._y.label_sets import LabelSetKind
from gpuimb._y.quantities import QuantityKind

__all__ = ["KINDS", "Focus", "YKind", "kind_of"]

KINDS: dict[str, YKind] = {
    kind.name: kind for kind in (ClassKind(), LabelSetKind(), QuantityKind())
}


def kind_of(samplers: Iterable[Any], estimator: Estimator, y: PerRow) -> YKind:
    """The kind of y, by what the samplers and the estimator are for, or else by its shape."""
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
    given = open_y(y)
    return KINDS["classes" if given.n_columns == 1 or is_one_hot(given) else "label sets"]
