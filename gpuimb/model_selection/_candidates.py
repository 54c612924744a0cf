"""What compare_samplers compares: each way to train, with its name."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from sklearn.base import clone

from gpuimb._interop.estimators import library_of
from gpuimb._interop.fitting import weight_keyword
from gpuimb._interop.samplers import chained_samplers
from gpuimb.compose import ResampledClassifier, TableSampler, WeightedClassifier
from gpuimb.pipeline import Pipeline

BASELINE, WEIGHTED = "no resampling", "balanced weights"


class Candidate(NamedTuple):
    sampler: Any  # or None
    estimator: Any

    def as_estimator(self, preprocess: Any) -> Any:
        model = self.estimator if self.sampler is None else ResampledClassifier(*self)
        if preprocess is not None:
            model = Pipeline([("preprocess", preprocess), ("classifier", model)])
        return clone(model, safe=False)


def _by_contents(sampler: Any) -> str:
    if hasattr(sampler, "steps"):
        return " + ".join(map(_by_contents, chained_samplers(sampler)))
    if isinstance(sampler, TableSampler):
        return f"{type(sampler).__name__}({_by_contents(sampler.sampler)})"
    return type(sampler).__name__


def _names(samplers: Any) -> list[str]:
    """Each one's class; where that is shared, what it wraps; and where that is too, a number."""
    kinds, seen, names = [type(sampler).__name__ for sampler in samplers], Counter[str](), []
    kinds = [
        _by_contents(sampler) if kinds.count(kind) > 1 else kind
        for kind, sampler in zip(kinds, samplers, strict=True)
    ]
    for kind in kinds:
        seen[kind] += 1
        names.append(f"{kind}-{seen[kind]}" if kinds.count(kind) > 1 else kind)
    return names


def _with_balanced_weights(estimator: Any) -> Any:
    last, prefix = estimator, ""
    while hasattr(last, "steps"):
        name, last = last.steps[-1]
        prefix += f"{name}__"
    if library_of(last) in ("sklearn", "lightgbm") and "class_weight" in last.get_params():
        return clone(estimator).set_params(**{f"{prefix}class_weight": "balanced"})
    weight_keyword(estimator)
    return WeightedClassifier(estimator)


def read_candidates(samplers: Any, estimator: Any, weighted: bool) -> dict[str, Candidate]:
    """The plainest first."""
    if not isinstance(samplers, Mapping):
        samplers = samplers if isinstance(samplers, list | tuple) else [samplers]
        samplers = dict(zip(_names(samplers), samplers, strict=True))
    candidates = {BASELINE: Candidate(None, estimator)}
    if weighted:
        candidates[WEIGHTED] = Candidate(None, _with_balanced_weights(estimator))
    own = list(candidates)
    for name, sampler in samplers.items():
        if name in own or not hasattr(sampler, "fit_resample"):
            raise ValueError(
                f"samplers has {name!r}: {sampler!r}. Give only objects with fit_resample, under "
                f"other names than {own}, which the comparison adds itself."
            )
        if hasattr(sampler, "steps"):
            chained_samplers(sampler)
        candidates[str(name)] = Candidate(sampler, estimator)
    return candidates
