"""One call of a sampler, from top to bottom."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

import numpy as np
from joblib import effective_n_jobs

from gpuimb._core import rules
from gpuimb._core.arrays import Array, device_of, move, on_device, to_host
from gpuimb._core.recipe import Layout, Recipe
from gpuimb._core.warn import warn
from gpuimb._inputs.features import Features, record_columns
from gpuimb._inputs.held import Target
from gpuimb._inputs.labels import Labels, labels_from, looks_like_a_quantity
from gpuimb._inputs.memory import check_output_fits, check_plan_fits
from gpuimb._inputs.pairing import Paired, paired
from gpuimb._sampling.data import Data
from gpuimb._sampling.steps import chosen_by
from gpuimb._sampling.strategy import OVER
from gpuimb._sampling.targets import data_of
from gpuimb.backend.running import running
from gpuimb.config import config_context
from gpuimb.containers import Container
from gpuimb.containers.streamed.base import StreamedContainer
from gpuimb.plan import Plan


class Sampler(Protocol):
    """What a run asks of `gpuimb.base.BaseSampler`, which explains each."""

    _sampling_type: str
    _target_kind: str
    _has_sample_indices: bool
    _keeps_index: bool
    _only_adds: bool
    _reads_features: bool
    _takes_any_columns: bool
    sample_indices_: Array

    def choose(self, data: Data, targets: dict[int, int]) -> Recipe: ...
    def _read_target(self, y: Any, n_rows: int) -> Target: ...
    def _set_targets(self, classes: Array, sizes: list[int], codes: Any) -> dict[int, int]: ...
    def _features_of(self, X: Container) -> tuple[Features | None, Layout]: ...
    def _pairs(self, sizes: list[int], targets: dict[int, int]) -> float: ...
    def _missed_target(self) -> str: ...


def resample(sampler: Sampler, X: Any, y: Any, *, build: bool) -> Any:
    """The new X and y or, without `build`, their Plan."""
    pair = paired(X, y)
    table, labels, sizes = _opened(sampler, pair)

    targets = sampler._set_targets(labels.classes, sizes, labels.codes)
    if build and sampler._sampling_type == OVER:
        check_plan_fits(sum(targets.values()), table.device)
        check_output_fits(table, len(table) + sum(targets.values()))
        table.check_sources_fit(sum(sizes[code] for code, n in targets.items() if n))
    measures = sampler._reads_features and not sampler._takes_any_columns
    if table.is_streamed and measures and isinstance(labels, Labels):
        table.hold(np.flatnonzero(to_host(labels.codes) != np.argmax(sizes)))
    with on_device(table.device):
        features, layout = sampler._features_of(table)

    name, matrix = type(sampler).__name__, None if features is None else features.stored
    pairs = sampler._pairs(sizes, targets)
    with _threads(sampler):
        with running(name, table, matrix, pairs) as backend:
            if features is not None and backend.device is not None and _reads_all(sizes, pairs):
                features = features._replace(stored=backend.resident(features.stored))
            if build and backend.device is not None and sampler._only_adds:
                table.prepare_output(len(table) + sum(targets.values()), backend.meanwhile)
            recipe = chosen_by(sampler, data_of(backend, labels, features), targets)
            selects = sampler._keeps_index and recipe.only_takes and backend.config["keep_index"]
            keeps_index = selects and table.can_keep_labels(labels.container.index)
            plan = Plan(recipe, layout, table, labels, keeps_index=keeps_index)
            table.settle()
            plan._remember(X, pair, table)

        return (plan.apply(table), plan.labels) if build else plan


def _reads_all(sizes: list[int], pairs: float) -> bool:
    """Whether the method compares more pairs than there are outside the largest class."""
    return pairs > float(sum(sizes) - max(sizes)) ** 2


def _opened(sampler: Sampler, pair: Paired) -> tuple[Container, Target, list[int]]:
    rules.check_parameters(sampler)
    table, y = pair.opened()
    if not len(table):
        raise ValueError("X has no rows. Give rows of at least two classes.")
    labels = sampler._read_target(y, len(table))
    sizes = labels.counts()
    if isinstance(labels, Labels) and looks_like_a_quantity(labels, sizes):
        warn(
            f"y looks like a quantity: it has {len(sizes):,} distinct numbers, and "
            f"{sizes.count(1):,} of them occur once. {type(sampler).__name__} takes each for a "
            "class. Use gpuimb.regression, or give real classes as text or categories."
        )
    record_columns(sampler, table)
    return table, labels, sizes


def check(sampler: Sampler, X: Any, y: Any) -> tuple[Container, Target]:
    """The start of a call: set `sampling_strategy_`, and refuse what the sampler cannot take."""
    table, labels, sizes = _opened(sampler, paired(X, y))
    sampler._set_targets(labels.classes, sizes, labels.codes)
    with on_device(table.device):
        sampler._features_of(table)
    return table, labels


def _threads(sampler: Any) -> AbstractContextManager[None]:
    n_jobs = getattr(getattr(sampler, "sampler", sampler), "n_jobs", None)
    return nullcontext() if n_jobs is None else config_context(n_threads=effective_n_jobs(n_jobs))


def resample_by_own_code(sampler: Any, X: Any, y: Any, params: dict[str, Any]) -> Any:
    """For a sampler that has a `_fit_resample` on whole arrays, as in imbalanced-learn."""
    table, labels = check(sampler, X, y)
    if isinstance(table, StreamedContainer):
        raise table.refusal(type(sampler).__name__, "runs its own code on whole arrays")
    with on_device(table.device):
        if not isinstance(labels, Labels):
            plain_y = labels.container.plain()
            X_new, *rest = sampler._fit_resample(table.plain(), plain_y, **params)
            return table.from_plain(X_new), *rest
        device = table.device if labels.classes.dtype.kind in "biuf" else None
        plain_y = move(labels.classes, device)[move(labels.codes, device)]
        checked = sampler._check_X_y(table.plain(), plain_y)[:2]
        X_new, y_new, *rest = sampler._fit_resample(*checked, **params)
        return table.from_plain(X_new), _like_labels(labels, y_new), *rest


def _like_labels(labels: Labels, values: Any) -> Any:
    host = np.asarray(values) if device_of(values) is None else to_host(values)
    if host.ndim != 1 or not np.isin(host, labels.classes).all():
        return values  # other labels than y's, which its container may not be able to hold
    return labels_from(labels.exemplars(), np.searchsorted(labels.classes, host))
