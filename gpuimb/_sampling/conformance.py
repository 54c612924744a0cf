"""The checks that every sampler should pass."""

import pickle
import warnings
from collections.abc import Callable, Iterator, Mapping
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from gpuimb._core.arrays import Array, to_host
from gpuimb._core.tags import tags_of
from gpuimb._core.types import Estimator
from gpuimb._sampling.strategy import CLEAN, OVER
from gpuimb.backend.choice import why_no_gpu
from gpuimb.config import config_context
from gpuimb.exceptions import ResamplingWarning


def _variations(
    sampler: Estimator, X: Array, y: Array, weights: Any
) -> Iterator[tuple[str, Callable[[], Any]]]:
    """Other ways to call the sampler, each of which should give the same rows."""

    def rows(given: Any = X, labels: Any = y, by: Any = sampler, **settings: Any) -> Any:
        with config_context(**settings):
            X_new = by.fit_resample(given, labels)[0]
        if not np.array_equal(getattr(by, "sample_weight_", 1), weights):
            raise AssertionError("its weights are other ones")
        return X_new

    def from_plan() -> Array:
        plan = pickle.loads(pickle.dumps(sampler.plan(X, y)))
        return np.concatenate([batch[0] for batch in plan.batches(X, 37)])

    yield "a second call", rows
    yield "a clone", lambda: rows(by=clone(sampler))
    yield "a pickled Plan's batches", from_plan
    if tags_of(sampler).y_kind == "classes":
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


def _check_weights(sampler: Estimator, X: Array, y: Array, name: str) -> None:
    if not (plan := sampler.plan(X, y)).is_weighted and len(plan) == len(X):
        return
    if plan.weights.min() < 0 or not plan.weights.any():
        raise AssertionError(f"{name} gives a negative weight, or none above zero.")
    tags = tags_of(sampler)
    if tags.restores_shares and tags.y_kind == "classes":
        before, after = np.bincount(y) / len(y), np.bincount(plan.labels, plan.weights, 3)
        if np.abs(after / after.sum() - before).max() > 0.15:
            raise AssertionError(
                f"{name}'s tags say that its weights restore the classes' shares, and they take "
                f"{before.round(2).tolist()} to {(after / after.sum()).round(2).tolist()}."
            )


def _check_output(sampler: Estimator, X: Array, y: Array, name: str) -> list[str]:
    """Check the output's counts, labels and metric against what the sampler says of itself."""
    with warnings.catch_warnings(record=True, action="always") as told:
        plan = sampler.plan(X, y)
    if len(plan.labels) != len(plan):
        raise AssertionError(f"{name} gives {len(plan)} rows and {len(plan.labels)} labels.")
    checked = []
    if tags_of(sampler).y_kind == "classes":
        has_source, strategy = plan.source >= 0, sampler.sampling_strategy_
        if (plan.labels != y[plan.source])[has_source].any():
            raise AssertionError(f"{name} gives a row another label than its source's.")
        before, after = np.bincount(y), np.bincount(plan.labels, minlength=3)
        if isinstance(strategy, Mapping) and not told:
            asked = np.array([strategy.get(code, -1) for code in range(3)])
            is_over = tags_of(sampler).action == OVER
            wanted = np.where(asked < 0, before, asked + before * is_over)
            is_free = (asked >= 0) & (tags_of(sampler).action == CLEAN) & (after <= before)
            is_near = np.abs(after - wanted) <= bool(tags_of(sampler).may_miss) * 0.01 * wanted
            if not (is_near | is_free).all():
                raise AssertionError(
                    f"{name} takes classes of {before.tolist()} rows to {after.tolist()}, and its "
                    f"counts are not the targets, {list(map(int, strategy.values()))}. Meet "
                    "them, or warn."
                )
        checked += ["labels", "counts"]
    if plan.is_weighted or tags_of(sampler).restores_shares:
        _check_weights(sampler, X, y, name)
        checked.append("weights")
    if "metric" in sampler.get_params(deep=False):
        by_angle = clone(sampler).set_params(metric="cosine").plan(X, y)
        by_line = clone(sampler).set_params(metric="euclidean").plan(X, y)
        parts = "source", "partner", "gap"
        if len(plan) != len(X) and all(
            np.array_equal(getattr(by_angle, p), getattr(by_line, p)) for p in parts
        ):
            raise AssertionError(f"{name} ignores its metric. Search with data.search.")
        checked.append("the metric")
    return checked


def check_sampler(sampler: Estimator) -> list[str]:
    """Check that a sampler gives the same rows however it is called, and say what was checked.

    It resamples a small set, again and again: as a clone, through a pickled Plan,
    with text labels, with little memory, and from sparse input. Where they are installed it also
    tries pandas, Dask and a GPU. It checks that rows keep their labels, that classes end on their
    targets unless the sampler warns, that weights repeat and are sound, and that a `metric` has an
    effect. The first difference or error raises an `AssertionError`.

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
    if tags_of(sampler).y_kind == "label sets":
        y = np.c_[y != 1, y == 1, (y == 2) | (X[:, 0] > 1)]
    elif tags_of(sampler).y_kind == "quantities":
        y = np.exp(X[:, 0])
    with warnings.catch_warnings(action="ignore", category=ResamplingWarning):
        with config_context(backend="cpu"):
            expected = sampler.fit_resample(X, y)[0]
        for variation, rows in _variations(sampler, X, y, getattr(sampler, "sample_weight_", 1)):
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
        with config_context(backend="cpu"):
            checked += _check_output(sampler, X, y, name)
    if repr(sampler) != parameters:
        raise AssertionError(f"{name} changes its parameters. Store results in names ending in _.")
    return checked
