"""Pipelines that resample while they are fitted, and only then.

scikit-learn's own Pipeline does the work. It fits one step at a time, with the samplers run in
between, and it predicts through the same steps with each sampler standing as "passthrough".
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from functools import wraps
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn import pipeline as plain
from sklearn.base import clone
from sklearn.utils.metadata_routing import MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_memory

from gpuimb._core import rules
from gpuimb._core.arrays import wait_for
from gpuimb._core.types import Estimator, PerRow, Table
from gpuimb._core.warn import warn
from gpuimb._inputs.pairing import paired, without_label
from gpuimb._interop.estimators import is_passthrough, reads_device
from gpuimb._interop.fitting import weight_keyword
from gpuimb._interop.placement import collected_for, host_array, place_of
from gpuimb._interop.routing import as_consumer, validation_aliases
from gpuimb._interop.samplers import (
    length_of,
    per_row_values,
    resample,
    warn_of_dropped_weights,
    weighed,
)
from gpuimb._learning import parts, stopping
from gpuimb.containers.streamed.order import is_proved, require_order

__all__ = ["Pipeline", "make_pipeline"]

_FITTING = "fit", "fit_transform", "fit_predict"
_OWN_WEIGHTS = "the sampler's own weights"


def _resamples(step: Any) -> bool:
    return hasattr(step, "fit_resample") and not hasattr(step, "steps")


def _holds_sampler(step: Any) -> bool:
    return any(
        _resamples(inner) or _holds_sampler(inner) for _, inner in getattr(step, "steps", ())
    )


def _flattened(steps: Any, with_last: bool = False) -> list[tuple[str, Any]]:
    """The steps, with an inner pipeline's listed as "outer/inner", since it cannot pass
    on a new y.
    """
    flat = []
    for position, (name, step) in enumerate(steps):
        if _holds_sampler(step) and (with_last or position < len(steps) - 1):
            flat += [(f"{name}/{inner}", part) for inner, part in _flattened(step.steps, True)]
        else:
            flat.append((name, step))
    return flat


def _nested(steps: Any, fitted: dict[str, Any], prefix: str = "") -> list[tuple[str, Any]]:
    """The flattened steps, once fitted, back in the shape of `steps`."""
    nested = []
    for name, step in steps:
        if prefix + name in fitted:
            step = fitted[prefix + name]
        else:
            step = copy(step)
            step.steps = _nested(step.steps, fitted, f"{prefix}{name}/")
        nested.append((name, step))
    return nested


def _routing() -> bool:
    return bool(get_config()["enable_metadata_routing"])


def _run_sampler(
    sampler: Estimator, X: Table, y: PerRow, values: Any, params: Any
) -> tuple[Any, ...]:
    """Run one sampling step.

    It returns the sampler too, so that a cached call gives it back fitted.
    """
    return sampler, *resample(sampler, X, y, values, _OWN_WEIGHTS, **params)


def _weights_for(later: Any) -> str:
    """The fit parameter that takes row weights to the learner, if these steps end in one."""
    if not hasattr(later, "predict") and not hasattr(later, "fit_predict"):
        return ""
    name = weight_keyword(later)
    if _routing() and not later.get_metadata_routing().consumes("fit", [name]):
        raise ValueError(
            "A sampler weighs its rows, and the last step has not asked for the weights. Call its "
            "set_fit_request(sample_weight=True)."
        )
    return name


def _refuse_other_labels(given: Any, resampled: Any) -> None:
    """Refuse to return new rows that are as many as the old, which a caller would pair with the old
    y.
    """
    if resampled is given or length_of(resampled) != length_of(given):
        return
    if not np.array_equal(host_array(given), host_array(resampled)):
        raise ValueError(
            "fit_transform would return as many rows as X has, but other ones, and not their y. So "
            "a scikit-learn Pipeline around this one would learn from wrong labels. Put all the "
            "steps in one gpuimb.pipeline.Pipeline, or call fit_resample."
        )


def _refuse_classes(steps: Any) -> None:
    for step in steps:
        if isinstance(step, type):
            raise TypeError(f"A step is the class {step.__name__}. Call it: {step.__name__}().")


def _skipping_samplers(name: str) -> Any:
    @wraps(getattr(plain.Pipeline, name))
    def method(self: "Pipeline", X: Table, *arguments: Any, **keywords: Any) -> Any:
        if name == "score" and (arguments or "y" in keywords):
            X, y, *_ = paired(X, arguments[0] if arguments else keywords.pop("y"))
            arguments = y, *arguments[1:]
        X = without_label(X, self._label_name)
        if not name.endswith("transform"):
            require_order(X, "X")
        model = self._without_samplers()
        if name == "score" and arguments:
            X, y = collected_for(model, X, arguments[0])
            arguments = y, *arguments[1:]
        elif is_proved(X):
            X = collected_for(model, X)[0]
        return getattr(model, name)(X, *arguments, **keywords)

    return available_if(lambda self: hasattr(self._without_samplers(), name))(method)


def _last_step_has(*names: str) -> Any:
    def check(self: "Pipeline") -> bool:
        last = self.steps[-1][1]
        return any(hasattr(last, name) for name in names) or is_passthrough(last)

    return available_if(check)


class Pipeline(plain.Pipeline):  # type: ignore[misc]
    """scikit-learn's Pipeline, whose steps may also be samplers, gpuimb's or another library's.

    Samplers run in `fit`, `fit_transform`, `fit_predict` and `fit_resample`. Every other method
    skips them. A fit parameter with one value for each row, such as `sample_weight`, follows its
    rows through every sampler that comes before the step that takes it. A sampler's own weights
    go to the last step, times any of yours.

    Parameters
    ----------
    steps : list of (str, estimator)
        Each step's name and object, in order. Any but the last is a transformer, a sampler,
        "passthrough", or a pipeline of those, which works as if its steps were listed here.
    transform_input : list of str or None
        Names of fit parameters, such as a validation set, that go through the transformers before
        they reach the step that takes them. They are never resampled. It needs metadata routing.
    memory : str, joblib.Memory or None
        Where to cache fitted transformers and samplers, so that a search does not fit them again.
        With it, the steps that you gave are cloned and stay unfitted. None caches nothing.
    verbose : bool
        Print how long each step took to fit.

    Attributes
    ----------
    named_steps : dict
        Each step by its name.
    classes_ : ndarray
        The labels, if the last step is a classifier.
    n_features_in_ : int
        The number of columns that the first step was fitted on.
    feature_names_in_ : ndarray
        The names of those columns, if the first step recorded them.

    >>> from sklearn.linear_model import LogisticRegression
    >>> from gpuimb.over_sampling import SMOTE
    >>> X, y = [[0], [1], [2], [3], [8], [9]], [0, 0, 0, 0, 1, 1]
    >>> model = Pipeline([("smote", SMOTE(k_neighbors=1)), ("model", LogisticRegression())])
    >>> model.fit(X, y, model__sample_weight=[1, 1, 1, 1, 2, 2]).predict([[1], [8]])
    array([0, 1])
    """

    _rules: ClassVar = {
        "steps": rules.instance(list, tuple),
        "transform_input": rules.instance(list) | rules.NONE,
        "memory": rules.instance(str) | rules.having("cache") | rules.NONE,
        "verbose": rules.BOOLEAN,
    }
    _label_name: str | None = None

    def __init__(
        self,
        steps: Any,
        *,
        transform_input: list[str] | None = None,
        memory: Any = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(steps, transform_input=transform_input, memory=memory, verbose=verbose)

    predict = _skipping_samplers("predict")
    predict_proba = _skipping_samplers("predict_proba")
    predict_log_proba = _skipping_samplers("predict_log_proba")
    decision_function = _skipping_samplers("decision_function")
    score = _skipping_samplers("score")
    score_samples = _skipping_samplers("score_samples")
    transform = _skipping_samplers("transform")
    inverse_transform = _skipping_samplers("inverse_transform")

    def fit(self, X: Table, y: PerRow = None, **params: Any) -> Self:
        """Transform and resample, step by step, and fit the last step on the result."""
        self._fit_steps("fit", X, y, params)
        return self

    @_last_step_has("transform", "fit_transform")  # type: ignore[untyped-decorator]
    def fit_transform(self, X: Table, y: PerRow = None, **params: Any) -> Any:
        """Fit, and return the transformed rows. They are the resampled ones, not X's."""
        return self._fit_steps("fit_transform", X, y, params)

    @available_if(lambda self: hasattr(self.steps[-1][1], "fit_predict"))  # type: ignore[untyped-decorator]
    def fit_predict(self, X: Table, y: PerRow = None, **params: Any) -> Any:
        """Fit, and return the last step's predictions for the resampled rows."""
        return self._fit_steps("fit_predict", X, y, params)

    @_last_step_has("fit_resample")  # type: ignore[untyped-decorator]
    def fit_resample(self, X: Table, y: PerRow = None, **params: Any) -> Any:
        """Fit, and return the `(X, y)` that leave the last step."""
        return self._fit_steps("fit_resample", X, y, params)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Set the transformers' output container. Samplers return what they are given."""
        self._without_samplers().set_output(transform=transform)
        return self

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """The names of the columns that `transform` returns."""
        return self._without_samplers().get_feature_names_out(input_features)

    def get_metadata_routing(self) -> Any:
        """How metadata reaches the steps. A sampler's request is listed under "fit"."""
        router, mapping = self._without_samplers().get_metadata_routing(), MethodMapping()
        for caller in _FITTING:
            mapping.add(caller=caller, callee="fit")
        for name, step in _flattened(self.steps):
            if _resamples(step):
                router.add(method_mapping=mapping, **{name: as_consumer(step)})
        return router

    def _without_samplers(self) -> Any:
        flat = _flattened(self.steps)
        steps = [(name, "passthrough" if _resamples(step) else step) for name, step in flat]
        return plain.Pipeline(steps, transform_input=self.transform_input)

    def _fit_steps(self, method: str, X: Table, y: PerRow, params: dict[str, Any]) -> Any:
        rules.check_parameters(self)
        _refuse_classes(step for _, step in self.steps)
        X, y, self._label_name, *_ = pair = paired(X, y)
        params = params | {
            name: pair.in_step(value, name) for name, value in per_row_values(params, X).items()
        }
        if method != "fit_resample" and not _holds_sampler(self) and not self.transform_input:
            return getattr(super(), method)(X, y, **params)
        self._check_names()
        flat = _flattened(self.steps, with_last=method == "fit_resample")
        if [name for name, _ in flat] != [name for name, _ in self.steps]:
            return self._fit_flat(flat, method, X, y, params)
        self._check_steps()
        if method != "fit_resample":
            self._mind_last_step(X, y, params)
        self._check_params("fit" if method == "fit_resample" else method, params)
        self.steps: list[Any] = list(self.steps)
        last, given_y = len(self.steps) - 1, y
        for position, (name, step) in enumerate(self.steps):
            with self._reporting(position):
                X, y = collected_for(step, X, y)
                if position == last and method != "fit_resample":
                    if method == "fit_transform":
                        _refuse_other_labels(given_y, y)
                    final = plain.Pipeline([(name, step)])
                    return getattr(final, method)(X, y, **self._share(final, method, params))
                if _resamples(step):
                    X, y, params = self._resample(position, X, y, params)
                elif not is_passthrough(step):
                    X, params = self._transform(position, X, y, params)
        return X, y

    def _fit_flat(
        self, steps: Any, method: str, X: Table, y: PerRow, params: dict[str, Any]
    ) -> Any:
        flat = copy(self)
        flat.steps = steps
        for name, _ in steps:
            given = name.replace("/", "__") + "__"
            params = {
                f"{name}__{key.removeprefix(given)}" if key.startswith(given) else key: value
                for key, value in params.items()
            }
        result = flat._fit_steps(method, X, y, params)
        self.steps = _nested(self.steps, dict(flat.steps))
        return result

    def _check_names(self) -> None:
        names = [name for name, _ in self.steps]
        reserved = self.get_params(deep=False)
        if bad := [n for n in names if names.count(n) > 1 or "__" in n or n in reserved]:
            raise ValueError(
                f"The step name {bad[0]!r} is repeated, holds '__' or is one of Pipeline's own "
                "parameters. Rename it."
            )

    def _mind_last_step(self, X: Table, y: PerRow, params: dict[str, Any]) -> None:
        """Warn of a last step that resampled rows mislead. The result stays imbalanced-learn's."""
        samplers, last = [s for _, s in self.steps[:-1] if _resamples(s)], self.steps[-1][1]
        if not samplers:
            return
        weights = (v for name, v in params.items() if stopping.own_name(name) == "sample_weight")
        parts.tell_of_real_rows(last, y, next(weights, None))
        learner = parts.learner_in(last)
        if name := parts.inner_splitter(learner, samplers):
            warn(
                f"{name} comes after the sampler, so it judges its models on resampled rows, and "
                "what it finds will not hold on real ones. Wrap it around the whole pipeline "
                "instead."
            )
        elif parts.adds_rows(samplers) and stopping.picks_validation(
            learner, params, 2 * (length_of(X) or 0)
        ):
            warn(
                f"{type(learner).__name__} stops early on rows of its own choosing, which the "
                "sampler has made from its training rows. Use gpuimb.compose.ResampledClassifier, "
                "which holds out real ones."
            )

    def _check_steps(self) -> None:
        for name, step in self.steps[:-1]:
            transforms = hasattr(step, "transform")
            if _resamples(step) == transforms and not is_passthrough(step):
                raise TypeError(
                    f"Step {name!r} must have either transform or fit_resample, and "
                    f"{type(step).__name__} has {'both' if transforms else 'neither'}. Put a "
                    "transformer, a sampler or 'passthrough' there."
                )

    def _check_params(self, method: str, params: dict[str, Any]) -> None:
        if _routing():
            process_routing(self, method, **params)
            return
        if self.transform_input is not None:
            raise ValueError(
                "transform_input needs metadata routing. Call "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        prefixes = tuple(f"{name}__" for name, _ in self.steps)
        if stray := [key for key in params if not key.startswith(prefixes)]:
            raise ValueError(
                f"The fit parameter {stray[0]!r} names no step. Put the step's name first, as in "
                f"{prefixes[-1]}{stray[0].rpartition('__')[2]}."
            )

    def _share(self, part: Any, method: str, params: dict[str, Any]) -> dict[str, Any]:
        """The parameters that are meant for a pipeline of some of the steps."""
        if _routing():
            wanted = part.get_metadata_routing().consumes(method, params)
        else:
            wanted = [key for key in params if key.partition("__")[0] in part.named_steps]
        return {key: params[key] for key in wanted}

    def _transform(
        self, position: int, X: Table, y: PerRow, params: dict[str, Any]
    ) -> tuple[Any, dict[str, Any]]:
        name, step = self.steps[position]
        # A pipeline never caches its last step.
        part = plain.Pipeline([(name, step), (f"{name}-end", "passthrough")], memory=self.memory)
        X = part.fit_transform(X, y, **self._share(part, "fit_transform", params))
        self.steps[position] = part.steps[0]

        def transformed(rows: Any) -> Any:
            return part.transform(rows, **self._share(part, "transform", params))

        inputs = [key for key in self.transform_input or () if key in params]
        return X, params | {key: stopping.on_rows(params[key], transformed, key) for key in inputs}

    def _resample(
        self, position: int, X: Table, y: PerRow, params: dict[str, Any]
    ) -> tuple[Any, Any, dict[str, Any]]:
        name, sampler = self.steps[position]
        later = Pipeline([(name, "passthrough"), *self.steps[position + 1 :]])
        needed = {k: v for m in _FITTING for k, v in self._share(later, m, params).items()}
        prefix, apart = f"{name}__", set(self.transform_input or ())
        own = {key.removeprefix(prefix): v for key, v in params.items() if key.startswith(prefix)}
        if _routing():
            router = Pipeline([(name, sampler)]).get_metadata_routing()
            own = dict(router.route_params(caller="fit", params=params)[name].fit)
            apart |= validation_aliases(later.get_metadata_routing())
        values = {
            key: value
            for key, value in per_row_values(needed, X).items()
            if key not in apart and not key.startswith(prefix)
        }
        memory = check_memory(self.memory)
        if getattr(memory, "location", True) is not None:
            sampler = clone(sampler)
        sampler, X, y, values = memory.cache(_run_sampler)(sampler, X, y, values, own)
        values = dict(values)
        if (weights := values.pop(_OWN_WEIGHTS, None)) is not None:
            if keyword := _weights_for(later):
                values = weighed(values, keyword, weights)
            else:
                warn_of_dropped_weights(sampler)
        self.steps[position] = name, sampler
        if any(reads_device(step) and not _resamples(step) for _, step in later.steps):
            wait_for(place_of(X))
        return X, y, params | values

    @contextmanager
    def _reporting(self, position: int) -> Iterator[None]:
        start = time.perf_counter()
        yield
        if self.verbose:
            print(
                f"[Pipeline] (step {position + 1} of {len(self.steps)}) Processing "
                f"{self.steps[position][0]}, total={time.perf_counter() - start:6.1f}s"
            )


def make_pipeline(
    *steps: Any,
    memory: Any = None,
    transform_input: list[str] | None = None,
    verbose: bool = False,
) -> Pipeline:
    """A `Pipeline` whose steps are named after their classes.

    Parameters
    ----------
    *steps : estimators
        Transformers and samplers in order, and then any estimator.
    memory : str, joblib.Memory or None
        Where to cache fitted transformers and samplers. None caches nothing.
    transform_input : list of str or None
        Names of fit parameters, such as a validation set, that go through the transformers before
        they reach the step that takes them. It needs metadata routing.
    verbose : bool
        Print how long each step took to fit.

    >>> from sklearn.svm import SVC
    >>> from gpuimb.over_sampling import SMOTE
    >>> list(make_pipeline(SMOTE(), SVC()).named_steps)
    ['smote', 'svc']
    """
    _refuse_classes(steps)
    named = plain.make_pipeline(*steps).steps
    pipeline = Pipeline(named, memory=memory, transform_input=transform_input, verbose=verbose)
    rules.check_parameters(pipeline)
    return pipeline
