"""One call of a sampler, from top to bottom."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from gpuimb._core import rules
from gpuimb._core.arrays import device_of, move, on_device, to_host
from gpuimb._core.recipe import Recipe
from gpuimb._core.tags import tags_of
from gpuimb._core.types import Estimator, PerRow, Table
from gpuimb._core.warn import warn
from gpuimb._inputs.features import record_columns
from gpuimb._inputs.memory import check_output_fits, check_plan_fits
from gpuimb._inputs.pairing import Paired, paired
from gpuimb._sampling.job import Job, Sampler, on_a_backend, threads_for
from gpuimb._sampling.steps import chosen_by
from gpuimb._sampling.strategy import OVER
from gpuimb._y.classes import Labels, looks_like_a_quantity, y_from_codes
from gpuimb.config import get_config
from gpuimb.containers.streamed.base import StreamedContainer
from gpuimb.plan import Plan

Own = TypeVar("Own")


def resample(shared: Sampler, X: Table, y: PerRow, *, builds: bool = True) -> tuple[Plan, Any]:
    """Run a sampler on X and y. Return its Plan and, if it `builds`, the new X."""
    with _own_copy(shared) as sampler:
        job = _opened(sampler, pair := paired(X, y))
        if builds:
            _check_room(job)
        with on_a_backend(job, builds) as (data, layout):
            recipe = chosen_by(sampler, data, job.targets)
            plan = Plan(recipe, layout, job.X, job.y, keeps_index=_keeps_index(job, recipe))
        plan._remember(X, pair, job.X)
        with threads_for(sampler):
            return plan, plan.apply(job.X) if builds else None


@contextmanager
def _own_copy(sampler: Own) -> Iterator[Own]:
    """A call keeps its state in the sampler, so threads that share one each work on a copy."""
    own = object.__new__(type(sampler))
    own.__dict__ = dict(vars(sampler))
    yield own
    sampler.__dict__ = vars(own)


def _opened(sampler: Sampler, pair: Paired) -> Job:
    rules.check_parameters(sampler)
    table, y = pair.opened()
    if not len(table):
        raise ValueError("X has no rows. Give rows of at least two classes.")
    labels = sampler._read_y(y, len(table))
    table.check_pairs_with(labels.container.index)
    sizes = labels.counts()
    if isinstance(labels, Labels) and looks_like_a_quantity(labels, sizes):
        warn(
            f"y looks like a quantity: it has {len(sizes):,} distinct numbers, and "
            f"{sizes.count(1):,} of them occur once. {type(sampler).__name__} takes each for a "
            "class. Use gpuimb.regression, or give real classes as text or categories."
        )
    record_columns(sampler, table)
    targets = sampler._set_targets(labels.classes, sizes, labels.codes)
    return Job(sampler, tags_of(sampler), table, labels, sizes, targets)


def _check_room(job: Job) -> None:
    if job.tags.action == OVER:
        n_new = sum(job.targets.values())
        check_plan_fits(n_new, job.X.device)
        check_output_fits(job.X, len(job.X) + n_new)
        job.X.check_sources_fit(sum(job.sizes[code] for code, n in job.targets.items() if n))


def _keeps_index(job: Job, recipe: Recipe) -> bool:
    X, setting = job.X, get_config()["keep_index"]
    if setting == "auto":
        has_index = X.index is not None or (X.is_distributed and X.names is not None)
        setting = job.tags.keeps_index and has_index
    if not setting or not recipe.only_takes or job.tags.action == OVER:
        return False
    selects = job.tags.action != "bypass" or _repeats_no_row(recipe, len(X))
    return selects and X.can_keep_index(job.y.container.index)


def _repeats_no_row(recipe: Recipe, n_rows: int) -> bool:
    return int(np.bincount(to_host(recipe.sources()), minlength=n_rows).max()) <= 1


def check(sampler: Sampler, X: Table, y: PerRow) -> Job:
    """The start of a call: set `sampling_strategy_`, and refuse what the sampler cannot take."""
    job = _opened(sampler, paired(X, y))
    with on_device(job.X.device):
        sampler._features_of(job.X)
    return job


def resample_by_own_code(sampler: Estimator, X: Table, y: PerRow, params: dict[str, Any]) -> Any:
    """Run a sampler that has its own `_fit_resample` on whole arrays, as in imbalanced-learn."""
    job = check(sampler, X, y)
    table, labels = job.X, job.y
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
    return y_from_codes(labels.exemplars(), np.searchsorted(labels.classes, host))
