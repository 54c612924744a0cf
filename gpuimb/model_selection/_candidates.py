"""What compare_samplers compares: each way to train, with its name."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier

from gpuimb import compose, multilabel, over_sampling, regression, under_sampling
from gpuimb._core.arrays import Array
from gpuimb._core.types import Estimator
from gpuimb._interop.estimators import cloned, last_step, library_of
from gpuimb._interop.fitting import weight_keyword
from gpuimb._interop.samplers import chained_samplers, restores_shares, samplers_in
from gpuimb._learning import parts
from gpuimb._y import Focus, YKind
from gpuimb.containers.base import NUMBER_KINDS, Container, distinct
from gpuimb.pipeline import Pipeline

BASELINE, ADJUSTED = "no resampling", "adjusted priors"
_MANY_ROWS = 50_000  # past this, the aim is a cheaper model, and adding rows only costs
_FOR_EACH_LABEL = OneVsRestClassifier, MultiOutputClassifier, ClassifierChain


class Candidate(NamedTuple):
    sampler: Estimator  # or None
    estimator: Estimator
    is_whole: bool = False  # a model that the user gave, in place of a sampler
    is_baseline: bool = False

    def as_estimator(self, preprocess: Estimator, kind: YKind) -> Any:
        model = self.estimator
        if self.sampler is not None:
            wrapper = (
                compose.ResampledClassifier if kind.of_rankings else compose.ResampledRegressor
            )
            model = wrapper(self.sampler, model)
        if preprocess is not None:
            last = "classifier" if kind.of_rankings else "regressor"
            model = Pipeline([("preprocess", preprocess), (last, model)])
        return cloned(model)


def _by_contents(sampler: Estimator) -> str:
    if hasattr(sampler, "steps"):
        return " + ".join(_by_contents(step) for _, step in sampler.steps if hasattr(step, "fit"))
    if hasattr(sampler, "fit_resample") and hasattr(sampler, "sampler"):
        return f"{type(sampler).__name__}({_by_contents(sampler.sampler)})"
    return type(sampler).__name__


def by_name(given: Any) -> dict[str, Any]:
    """Name each candidate by its class. Alike ones get the name of what they wrap, or a number."""
    if isinstance(given, Mapping):
        return {str(name): part for name, part in given.items()}
    items = given if isinstance(given, list | tuple) else [given]
    kinds, seen, named = [type(part).__name__ for part in items], Counter[str](), {}
    pairs = zip(kinds, items, strict=True)
    kinds = [_by_contents(part) if kinds.count(kind) > 1 else kind for kind, part in pairs]
    for kind, part in zip(kinds, items, strict=True):
        seen[kind] += 1
        named[f"{kind}-{seen[kind]}" if kinds.count(kind) > 1 else kind] = part
    return named


def with_balanced_weights(estimator: Estimator, kind: YKind, focus: Focus) -> Any:
    """The estimator with balanced weights, in place of any that it has."""
    off = {
        name: parts.CLASS_WEIGHTS[name.rpartition("__")[2]] for name in parts.own_weights(estimator)
    }
    estimator = cloned(estimator).set_params(**off) if off else estimator
    last, prefix = estimator, ""
    # A model of all labels at once multiplies their class weights, which soon overwhelms it.
    has_one_target = kind.name == "classes" or isinstance(last_step(estimator), _FOR_EACH_LABEL)
    while hasattr(last, "steps") or isinstance(last, _FOR_EACH_LABEL):
        name, last = last.steps[-1] if hasattr(last, "steps") else ("estimator", last.estimator)
        prefix += f"{name}__"
    is_known = library_of(last) in ("sklearn", "lightgbm")
    if has_one_target and is_known and "class_weight" in last.get_params():
        return clone(estimator).set_params(**{f"{prefix}class_weight": "balanced"})
    weight_keyword(estimator)
    if kind.of_rankings:
        return compose.WeightedClassifier(estimator)
    return compose.WeightedRegressor(estimator, relevance=focus.relevance)


def can_be_weighted(estimator: Estimator, kind: YKind) -> bool:
    with suppress(ValueError):
        return with_balanced_weights(estimator, kind, Focus()) is not None
    return False


def short_list(kind: YKind, X: Container | None, y: Array, estimator: Estimator) -> dict[str, Any]:
    """The samplers that suit the data. X is None if the samplers will see it transformed."""
    seeded: dict[str, Any] = {"random_state": 0}
    is_large = len(y) > _MANY_ROWS
    near: Any = seeded | {"metric": "cosine" if X is not None and X.is_sparse else "euclidean"}
    blender: Any = None
    if kind.name == "label sets":
        plain = [multilabel.MLROS(scarce_labels="allow", **seeded)]
        blender = multilabel.MLSMOTE(scarce_labels="allow", **near)
    elif kind.name == "quantities":
        plain, blender = [regression.RandomSampler(**seeded)], regression.SMOGN(clip=True, **near)
    elif is_large:
        sizes = np.unique(y, return_counts=True)[1]
        ratio = 0.1 if sizes.max() > 20 * sizes.min() else 1.0
        plain = [under_sampling.RandomUnderSampler(sampling_strategy=ratio, **seeded)]
        with suppress(ValueError):
            weight_keyword(estimator)
            plain.insert(0, under_sampling.ImportanceUnderSampler(ratio, **seeded))
    else:
        plain = [
            under_sampling.RandomUnderSampler(**seeded),
            over_sampling.RandomOverSampler(**seeded),
        ]
        blender = over_sampling.SMOTE(ensure_counts=True, **near)
    named = by_name(plain)
    if blender is None or is_large or (X is not None and len(X.shape) < 2):
        return named
    name = type(blender).__name__
    if X is not None and not (
        distinct(X.kinds()) <= {*NUMBER_KINDS} and np.isfinite(X.matrix().largest())
    ):
        unusable = [j for j, column in enumerate(X.kinds()) if column == "other"]
        blender = compose.TableSampler(blender, passthrough=unusable, scale=True, missing="ignore")
    return named | {name: blender}


def read_candidates(
    given: dict[str, Any], estimator: Estimator, own: dict[str, Any]
) -> dict[str, Candidate]:
    """All the candidates, the plainest first. `own` are those that the comparison adds itself."""
    candidates = {
        name: Candidate(None, model, is_baseline=name == BASELINE) for name, model in own.items()
    }
    for name, part in given.items():
        is_sampler = hasattr(part, "fit_resample")
        if name in own or isinstance(part, type) or not (is_sampler or hasattr(part, "predict")):
            raise ValueError(
                f"samplers has {name!r}: {part!r}. Give only objects with fit_resample, or whole "
                f"models, under other names than {list(own)}, which the comparison adds itself."
            )
        if is_sampler and hasattr(part, "steps"):
            chained_samplers(part)
        if is_sampler:
            parts.refuse_inner_splitter(parts.learner_in(estimator), samplers_in(part))
        if is_sampler and restores_shares(part):
            weight_keyword(estimator)
        candidates[name] = Candidate(part, estimator) if is_sampler else Candidate(None, part, True)
    return candidates
