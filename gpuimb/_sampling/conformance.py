"""The checks that every sampler should pass."""

import pickle
import warnings
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from gpuimb._core.arrays import Array, to_host
from gpuimb.backend.choice import why_no_gpu
from gpuimb.config import config_context
from gpuimb.exceptions import ResamplingWarning


def _variations(sampler: Any, X: Array, y: Array) -> Iterator[tuple[str, Callable[[], Any]]]:
    """Other ways to come by the same rows."""

    def rows(given: Any = X, labels: Any = y, by: Any = sampler, **settings: Any) -> Any:
        with config_context(**settings):
            return by.fit_resample(given, labels)[0]

    def from_plan() -> Array:
        plan = pickle.loads(pickle.dumps(sampler.plan(X, y)))
        return np.concatenate([batch for batch, _ in plan.batches(X, 37)])

    yield "a second call", rows
    yield "a clone", lambda: rows(by=clone(sampler))
    yield "a pickled Plan's batches", from_plan
    if sampler._target_kind == "classes":
        yield "text labels", lambda: rows(labels=np.array(list("abc"))[y])
    yield "little memory and one thread", lambda: rows(working_memory=0.01, n_threads=1)
    yield "sparse input", lambda: rows(sparse.csr_matrix(X)).toarray()
    if find_spec("pandas"):
        import pandas

        yield "a pandas frame", lambda: rows(pandas.DataFrame(X)).to_numpy()
    if find_spec("distributed"):
        import dask.array

        yield "a Dask array", lambda: rows(dask.array.from_array(X, (70, -1))).compute()
    if why_no_gpu() is None:
        yield "a GPU", lambda: to_host(rows(backend="cuda"))


def check_sampler(sampler: Any) -> list[str]:
    """Check that a sampler gives the same rows however it is called, and say what was checked.

    It resamples a small set, again and again: as a clone, through a pickled Plan,
    with text labels, with little memory, and from sparse input. Where they are installed it also
    tries pandas, Dask and a GPU. The first difference or error raises an `AssertionError`.

    Parameters
    ----------
    sampler : sampler
        An instance that defines `choose`. A `random_state` of None is set to 0 for the check.

    >>> from gpuimb.over_sampling import SMOTE
    >>> check_sampler(SMOTE())[:2]
    ['a second call', 'a clone']
    """
    name = type(sampler).__name__
    if isinstance(sampler, type) or not hasattr(sampler, "plan"):
        raise TypeError(
            f"{sampler!r} makes no Plan. Give an instance of a sampler that defines choose, and "
            "does not define _fit_resample."
        )
    sampler = clone(sampler)
    if sampler.get_params().get("random_state", 0) is None:
        sampler.set_params(random_state=0)
    rng = np.random.RandomState(0)
    y = rng.permutation(np.repeat([0, 1, 2], [130, 30, 50]))
    X, parameters, checked = rng.randn(len(y), 4) + y[:, None] / 2, repr(sampler), []
    if sampler._target_kind == "label sets":
        y = np.c_[y != 1, y == 1, (y == 2) | (X[:, 0] > 1)]
    elif sampler._target_kind == "quantities":
        y = np.exp(X[:, 0])
    with warnings.catch_warnings(action="ignore", category=ResamplingWarning):
        with config_context(backend="cpu"):
            expected = sampler.fit_resample(X, y)[0]
        for variation, rows in _variations(sampler, X, y):
            try:
                same = np.array_equal(rows(), expected)
            except Exception as error:
                raise AssertionError(f"{name} fails with {variation}: {error}") from error
            if not same:
                raise AssertionError(
                    f"{name} gives other rows with {variation}. Draw only from "
                    "check_random_state(self.random_state), and keep nothing between calls."
                )
            checked.append(variation)
    if repr(sampler) != parameters:
        raise AssertionError(f"{name} changes its parameters. Store results in names ending in _.")
    return checked
