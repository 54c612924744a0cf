"""What stands where in a model, and which arrangements cannot give a right answer."""

from collections.abc import Iterator
from typing import Any

from gpuimb._core.arrays import is_loaded_instance
from gpuimb._core.tags import tags_of
from gpuimb._core.types import Estimator, PerRow
from gpuimb._interop.estimators import library_of, parts_of
from gpuimb._interop.samplers import restores_shares, samplers_in

# Each library's ways to take the classes for other shares than the rows have, and their off values.
CLASS_WEIGHTS = {
    **dict.fromkeys(
        ("class_weight", "class_weights", "auto_class_weights", "priors", "class_prior")
    ),
    **dict.fromkeys(("is_unbalance", "unbalance", "unbalanced_sets"), False),
    **dict.fromkeys(("scale_pos_weight", "pos_bagging_fraction", "neg_bagging_fraction"), 1),
    "fit_prior": True,
}


def is_wrapper(model: Estimator) -> bool:
    """Whether it is one of gpuimb's that fit their estimator once, on the rows that they get."""
    return bool(getattr(type(model), "_fits_its_estimator_once", False))


def inward(model: Estimator) -> Iterator[Any]:
    """The model, what it hands its rows to, and so on. The last is the learner."""
    yield model
    if hasattr(model, "steps"):
        yield from inward(model.steps[-1][1])
    elif is_wrapper(model):
        yield from inward(vars(model).get("estimator_", model.estimator))


def learner_in(model: Estimator) -> Any:
    return list(inward(model))[-1]


def samplers_before_learner(model: Estimator) -> list[Any]:
    found: list[Any] = []
    for layer in inward(model):
        held = [step for _, step in getattr(layer, "steps", [])[:-1]]
        held += [vars(layer).get("sampler")] if is_wrapper(layer) else []
        found += [sampler for part in held for sampler in samplers_in(part)]
    return found


def adds_rows(samplers: list[Any]) -> bool:
    """Whether any of these samplers adds rows. A GroupedSampler does if the one inside it does."""
    actions = (tags_of(getattr(sampler, "sampler", sampler)).action for sampler in samplers)
    return any(action not in ("under-sampling", "clean-sampling") for action in actions)


def _is_calibrated(model: Estimator) -> bool:
    is_plain = is_loaded_instance(model, "sklearn.calibration", "CalibratedClassifierCV")
    return is_plain or hasattr(type(model), "_calibrates")


def inner_splitter(learner: Estimator, samplers: list[Any]) -> str | None:
    """The name of a learner whose own folds would mislead it, after these samplers."""
    if not samplers or not hasattr(learner, "cv") or isinstance(learner.cv, str):
        return None
    is_judging = _is_calibrated(learner) or _searches(learner)
    return type(learner).__name__ if is_judging or adds_rows(samplers) else None


def _searches(learner: Estimator) -> bool:
    return hasattr(learner, "refit") and hasattr(learner, "estimator")


def refuse_inner_splitter(learner: Estimator, samplers: list[Any]) -> None:
    if name := inner_splitter(learner, samplers):
        raise ValueError(
            f"{name} comes after the sampler, so it would judge its models on resampled rows, and "
            "what it finds would not hold on real ones. Put it around the sampler and the learner."
        )


def own_weights(learner: Estimator) -> dict[str, Any]:
    """Those of a learner's parameters, at any depth, that favour some class."""
    settings = learner.get_params() if hasattr(learner, "get_params") else {}
    return {
        name: value
        for name, value in settings.items()
        if (own := name.rpartition("__")[2]) in CLASS_WEIGHTS
        and value is not None
        and not (isinstance(value, int | float) and value == CLASS_WEIGHTS[own])
    }


def rebalancing_in(model: Estimator) -> str | None:
    """The sampler or weights that keep a model's probabilities from being true ones, if any."""
    layers = list(inward(model))
    if _is_calibrated(learner := layers[-1]):
        return None
    corrected = [vars(layer)["sampler"] for layer in layers if vars(layer).get("correct_prior")]
    for sampler in samplers_before_learner(model):
        if not restores_shares(sampler) and not any(sampler in samplers_in(c) for c in corrected):
            return type(sampler).__name__
    for part in *layers, *parts_of(learner):
        is_ours = library_of(part) in ("gpuimb", "imblearn")
        if getattr(type(part), "_rebalances", False) or (is_ours and _is_balancing(part, layers)):
            return type(part).__name__
    weights = own_weights(learner).items()
    return next((f"{name.rpartition('__')[2]}={value!r}" for name, value in weights), None)


def _is_balancing(part: Any, layers: list[Any]) -> bool:
    """Whether this learner, or part of one, balances the classes for itself."""
    is_outside = any(part is layer for layer in layers[:-1])
    return not is_outside and any(hasattr(part, n) for n in ("sampling_strategy", "sampler"))


def require_true_probabilities(who: str, model: Estimator) -> None:
    if cause := rebalancing_in(model):
        raise ValueError(
            f"{who} needs a model that takes the classes for what they are, and {cause} skews this "
            "one. Leave that out, or calibrate the model first, as DecisionClassifier does."
        )


def tell_of_real_rows(model: Estimator, y: PerRow, weights: Any) -> None:
    """Show y to any later step that needs the classes' true shares, before a sampler changes it."""
    for layer in inward(model):
        if hasattr(type(layer), "_note_real_rows"):
            layer._note_real_rows(y, weights)
