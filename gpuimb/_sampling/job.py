"""One call's checked input, and the back end that it runs on, set up to be quick."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple, Protocol

import numpy as np
from joblib import effective_n_jobs

from gpuimb._core.arrays import Array, on_device, to_host
from gpuimb._core.recipe import Layout, Recipe
from gpuimb._core.tags import SamplerTags
from gpuimb._core.types import Estimator, PerRow
from gpuimb._inputs.features import Features
from gpuimb._sampling.data import Data
from gpuimb._sampling.other_y import data_of
from gpuimb._y.base import ReadY
from gpuimb._y.classes import Labels
from gpuimb.backend.running import running
from gpuimb.config import config_context
from gpuimb.containers import Container


class Sampler(Protocol):
    """What a run asks of `gpuimb.base.BaseSampler`, which explains each."""

    def choose(self, data: Data, targets: dict[int, int]) -> Recipe: ...
    def _read_y(self, y: PerRow, n_rows: int) -> ReadY: ...
    def _set_targets(self, classes: Array, sizes: list[int], codes: Any) -> dict[int, int]: ...
    def _features_of(self, X: Container) -> tuple[Features | None, Layout]: ...
    def _pairs(self, sizes: list[int], targets: dict[int, int]) -> float: ...


class Job(NamedTuple):
    sampler: Sampler
    tags: SamplerTags
    X: Container
    y: ReadY
    sizes: list[int]
    targets: dict[int, int]


def threads_for(sampler: Estimator) -> AbstractContextManager[None]:
    n_jobs = getattr(getattr(sampler, "sampler", sampler), "n_jobs", None)
    return nullcontext() if n_jobs is None else config_context(n_threads=effective_n_jobs(n_jobs))


@contextmanager
def on_a_backend(job: Job, builds: bool) -> Iterator[tuple[Data, Layout]]:
    """Check the features and pick a back end. All else here only saves time."""
    sampler, tags, X, y, sizes, targets = job
    if X.is_streamed and tags.reads == "distances" and isinstance(y, Labels):
        X.hold(np.flatnonzero(to_host(y.codes) != np.argmax(sizes)))
    with on_device(X.device):
        features, layout = sampler._features_of(X)
    pairs, matrix = sampler._pairs(sizes, targets), None if features is None else features.stored
    with threads_for(sampler), running(type(sampler).__name__, X, matrix, pairs) as backend:
        if backend.device is not None:
            reads_all = pairs > float(sum(sizes) - max(sizes)) ** 2
            if features is not None and reads_all:
                features = features._replace(stored=backend.resident(features.stored))
            if builds and tags.only_adds:
                X.prepare_output(len(X) + sum(targets.values()), backend.meanwhile)
        yield data_of(backend, y, features), layout
