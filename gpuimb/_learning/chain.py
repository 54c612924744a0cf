"""Fit preprocessing, samplers and a learner, one after another."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.utils.validation import has_fit_parameter

from gpuimb._core.arrays import move, namespace_on, on_device
from gpuimb._core.types import Estimator, PerRow, Table
from gpuimb._interop.estimators import cloned, is_passthrough
from gpuimb._interop.fitting import weight_keyword
from gpuimb._interop.placement import collected_for, device_for, place_of, placed_for
from gpuimb._interop.samplers import length_of, per_row_values, resample, samplers_in
from gpuimb._learning import parts, stopping
from gpuimb._learning.coded import able_to_learn
from gpuimb._learning.dataset import Dataset
from gpuimb._learning.folds import hold_out, own_folds
from gpuimb._y import YKind

WEIGHTS = "sample_weight"


@dataclass
class Effort:
    """What the latest fit of a whole chain took."""

    resample_seconds: float = 0.0
    fit_seconds: float = 0.0
    n_rows: int = 0
    n_rounds: int | None = None  # if it stopped early on rows that were held out for it


_effort: ContextVar[Effort | None] = ContextVar("gpuimb_effort", default=None)


@contextmanager
def measured() -> Iterator[Effort]:
    token = _effort.set(effort := Effort())
    try:
        yield effort
    finally:
        _effort.reset(token)


@contextmanager
def _timed(part: str, X: Table) -> Iterator[None]:
    def now() -> float:
        if (device := place_of(X)) is not None:  # which works on after the call has returned
            with on_device(device):
                namespace_on(device).cuda.get_current_stream().synchronize()
        return time.perf_counter()

    if (effort := _effort.get()) is None:
        yield
        return
    started = now()
    yield
    vars(effort)[part] += now() - started


class Rows(NamedTuple):
    """What one step hands to the next. Row weights are the parameter `sample_weight`."""

    X: Table
    y: PerRow
    params: dict[str, Any]

    def resampled(self, sampler: Estimator, own: Mapping[str, Any]) -> "Rows":
        X, y = placed_for(sampler, self.X), placed_for(sampler, self.y)
        with _timed("resample_seconds", X):
            X, y, values = resample(sampler, X, y, per_row_values(self.params, X), WEIGHTS, **own)
        return Rows(X, y, self.params | values)

    def transformed(self, step: Any, own: Mapping[str, Any]) -> "Rows":
        X, labels = collected_for(step, self.X, self.y)
        X, y = placed_for(step, X), placed_for(step, labels)
        is_at_once = hasattr(step, "fit_transform")
        X = step.fit_transform(X, y, **own) if is_at_once else step.fit(X, y, **own).transform(X)
        params = stopping.with_validation_rows(
            self.params, lambda rows: step.transform(placed_for(step, rows))
        )
        return Rows(X, labels, params)

    def apart(self, prefix: str) -> tuple[dict[str, Any], "Rows"]:
        """The parameters that are meant for one step, and the rows with the others."""
        own = {n.removeprefix(prefix): v for n, v in self.params.items() if n.startswith(prefix)}
        rest = {n: v for n, v in self.params.items() if not n.startswith(prefix)}
        return own, self._replace(params=rest)


def _through(steps: Any, rows: Rows, path: str = "") -> Rows:
    for name, step in steps:
        if hasattr(step, "steps"):
            rows = _through(step.steps, rows, f"{path}{name}__")
        elif not is_passthrough(step):
            own, rows = rows.apart(f"{path}{name}__")
            is_sampler = hasattr(step, "fit_resample")
            rows = rows.resampled(step, own) if is_sampler else rows.transformed(step, own)
    return rows


def _fits_itself(pipeline: Any, params: Mapping[str, Any]) -> bool:
    """Whether a pipeline must be fitted by its own `fit`, which alone routes metadata
    and caches.
    """
    if stopping.has_validation(params):
        return False
    if get_config()["enable_metadata_routing"] and params:
        return bool(pipeline.get_metadata_routing().consumes("fit", params) == set(params))
    return pipeline.memory is not None and all("__" in name or name == WEIGHTS for name in params)


def fit_steps(model: Estimator, rows: Rows, kind: YKind) -> Any:
    """Fit a clone in place, and give what answers for it. Plain parameters are the learner's."""
    if hasattr(model, "steps") and not _fits_itself(model, rows.params):
        *before, (name, last) = model.steps
        if any(samplers_in(step) for _, step in before):
            parts.tell_of_real_rows(last, rows.y, rows.params.get(WEIGHTS))
        own, rows = _through(before, rows).apart(f"{name}__")
        model.steps = [
            *before,
            (name, fit_steps(last, rows._replace(params=rows.params | own), kind)),
        ]
        return model
    X, y = (placed_for(model, part) for part in collected_for(model, rows.X, rows.y))
    y = kind.for_estimator(model, y)
    model = able_to_learn(model, y, rows.params) if kind.name == "classes" else model
    values = {name: placed_for(model, v) for name, v in per_row_values(rows.params, X).items()}
    params = rows.params | values
    if X is not rows.X:
        params = stopping.with_validation_rows(params, partial(placed_for, model))
    if (device := device_for(model, X)) is not None:
        y, *moved = (_beside(value, device) for value in (y, params.get(WEIGHTS)))
        params |= {WEIGHTS: moved[0]} if WEIGHTS in params else {}
    if WEIGHTS in params:
        params[weight_keyword(model)] = params.pop(WEIGHTS)
    if parts.is_wrapper(model):
        model.fit(X, y, **params)
        return model
    with _timed("fit_seconds", X), on_device(device):
        model.fit(placed_for(model, X), y, **params)
    if (effort := _effort.get()) is not None:
        effort.n_rows = length_of(y) or 0
    return model


def _beside(values: Any, device: int) -> Any:
    is_numeric = isinstance(values, np.ndarray) and values.dtype.kind in "biuf"
    return move(values, device) if is_numeric else values


def needs_real_validation(
    model: Estimator,
    samplers: list[Any],
    params: Mapping[str, Any],
    n_rows: int,
    is_structured: bool,
) -> bool:
    """Whether rows must be held out for the learner to stop early on. This may switch that off.

    Rows of its own choosing would be copies of training rows, or share their group or their time.
    """
    learner, adds_rows = parts.learner_in(model), parts.adds_rows(samplers)
    if stopping.awaits_validation(learner, params):
        return True
    if not (adds_rows or is_structured) or not stopping.picks_validation(learner, params, np.inf):
        return False
    is_wanted = stopping.picks_validation(learner, params, n_rows)
    can_stop = is_wanted and stopping.takes_validation(learner)
    if getattr(learner, "early_stopping", None) == "auto":
        learner.set_params(early_stopping=can_stop)
    elif not can_stop:
        raise ValueError(
            f"{type(learner).__name__} stops early on rows of its own choosing, and those would "
            f"{'be made from' if adds_rows else 'share groups or times with'} its training rows. "
            "Switch its early stopping off, or use a learner that takes a validation set."
        )
    return can_stop


def with_real_validation(model: Estimator, data: Dataset, kind: YKind, params: Any) -> Rows:
    learner = parts.learner_in(model)
    train, held = map(
        data.part, hold_out(data, kind, stopping.validation_share(learner, len(data)))
    )
    return rows_to_fit(train, stopping.validation_params(learner, held) | params)


def rows_to_fit(data: Dataset, params: Mapping[str, Any]) -> Rows:
    weights = {} if data.weights is None else {WEIGHTS: data.weights}
    own = {name: data.params.get(name, value) for name, value in params.items()}
    return Rows(data.X, data.y, own | weights)


def splits_for_itself(learner: Estimator) -> bool:
    return isinstance(getattr(learner, "cv", ""), int | None)


def _predicts_every_row(learner: Estimator) -> bool:
    return hasattr(learner, "final_estimator") or getattr(learner, "ensemble", None) is False


def fit_chain(model: Estimator, data: Dataset, kind: YKind, params: Mapping[str, Any]) -> Any:
    """Fit a clone of the model. Any split that its learner needs keeps to the groups and time."""
    if (effort := _effort.get()) is not None:
        vars(effort).update(vars(Effort()))
    model, params = cloned(model), dict(params)
    learner, samplers = parts.learner_in(model), parts.samplers_before_learner(model)
    parts.refuse_inner_splitter(learner, samplers)
    if has_fit_parameter(learner, "time"):
        given = {"groups": data.groups, "time": data.times}
        params |= {name: values for name, values in given.items() if values is not None}
    elif data.is_structured and splits_for_itself(learner):
        if samplers:
            raise ValueError(
                f"{type(learner).__name__} makes folds of its own, and after a sampler those "
                "cannot keep to groups or time. Put it around the sampler."
            )
        if data.times is not None and _predicts_every_row(learner):
            raise ValueError(
                f"{type(learner).__name__} holds out every row once, and folds that go forward in "
                "time cannot hold out the earliest. Choose another learner, or for calibration, "
                "use DecisionClassifier."
            )
        learner.set_params(cv=own_folds(data, kind, learner.cv or 5))
    if not needs_real_validation(model, samplers, params, len(data), data.is_structured):
        return fit_steps(model, rows_to_fit(data, params), kind)
    model = fit_steps(model, with_real_validation(model, data, kind, params), kind)
    if effort is not None:
        fitted = parts.learner_in(model)
        effort.n_rounds = stopping.rounds_of(vars(fitted).get("estimator_", fitted))
    return model
