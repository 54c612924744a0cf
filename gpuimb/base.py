"""The base of every sampler, and FunctionSampler."""

from abc import ABCMeta
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, OneToOneFeatureMixin
from sklearn.utils import TargetTags
from sklearn.utils.metaestimators import available_if

from gpuimb import _rules as rules
from gpuimb._data import Data
from gpuimb._features import Features, plain_features
from gpuimb._labels import Labels, labels_from, read_labels
from gpuimb._memory import check_output_fits, check_plan_fits
from gpuimb._recipe import Layout, Recipe
from gpuimb._strategy import OVER, UNDER, UNTARGETED, resolve_strategy
from gpuimb._tags import SamplerInputTags, SamplerTags, TagsOfSampler
from gpuimb._warn import warn
from gpuimb.backend.arrays import Array, device_of, move, on_device, tally, to_host
from gpuimb.backend.choice import running
from gpuimb.config import config_context
from gpuimb.containers import Container, open_container
from gpuimb.plan import Plan

__all__ = ["BaseSampler", "FunctionSampler", "SamplerMixin", "is_sampler"]

_TOLERATED_MISS = 0.01


def is_sampler(estimator: Any) -> bool:
    """Whether an object is a sampler, gpuimb's or another library's.

    >>> is_sampler(FunctionSampler())
    True
    """
    return getattr(estimator, "_estimator_type", None) == "sampler" or (
        hasattr(estimator, "fit_resample") and not hasattr(estimator, "steps")
    )


def record_columns(estimator: Any, X: Container) -> None:
    """Set scikit-learn's `n_features_in_` and `feature_names_in_`."""
    estimator.n_features_in_ = X.n_columns
    vars(estimator).pop("feature_names_in_", None)
    if X.names and all(isinstance(name, str) for name in X.names):
        estimator.feature_names_in_ = np.array(X.names, dtype=object)


class SamplerMixin(metaclass=ABCMeta):  # noqa: B024
    """Marks a class as a sampler. Inherit from `BaseSampler` to get the behaviour too."""

    _estimator_type = "sampler"


class BaseSampler(SamplerMixin, OneToOneFeatureMixin, BaseEstimator):  # type: ignore[misc]
    """The base of every sampler.

    To write your own, subclass this or one of the bases in `over_sampling.base` and
    `under_sampling.base`, and define `_fit_resample(self, X, y)`. It gets checked arrays (CuPy for
    device input) with `sampling_strategy_` set, and returns the new X and y, which are put back
    into the caller's containers. Such a sampler has no `plan`.

    >>> class EveryOtherRow(BaseSampler):
    ...     def _fit_resample(self, X, y):
    ...         return X[::2], y[::2]
    >>> EveryOtherRow().fit_resample([[1], [2], [3], [4]], [0, 0, 1, 1])
    ([[1], [3]], [0, 1])

    Attributes
    ----------
    sampling_strategy_ : dict
        For each targeted label, the rows to add (over-sampling) or to keep.
    n_features_in_ : int
    feature_names_in_ : ndarray
        Set when X is a frame whose column names are all text.
    """

    _sampling_type: str = "bypass"
    _parameter_constraints: ClassVar[dict[str, Any]] = {}  # subclasses for the peer extend this
    _rules: ClassVar[dict[str, rules.Rule]] = {
        "random_state": rules.RANDOM_STATE,
        "n_jobs": rules.N_JOBS,
    }
    _has_sample_indices = False
    _keeps_index = False
    _reads_features = True

    def __init__(self, sampling_strategy: Any = "auto") -> None:
        self.sampling_strategy = sampling_strategy

    def _makes_plans(self) -> bool:
        return type(self)._fit_resample is BaseSampler._fit_resample

    def fit(self, X: Any, y: Any) -> Self:
        """Check the input and work out `sampling_strategy_`, without resampling."""
        container, labels = self._admit(X, y)
        self._check(container, labels)
        return self

    def fit_resample(self, X: Any, y: Any, **params: Any) -> Any:
        """Return the resampled `(X, y)`, each in the type, dtypes and place that it came in."""
        if not self._makes_plans():
            return self._resample_with_own_code(X, y, params)
        if params:
            raise TypeError(
                f"{type(self).__name__} takes no {sorted(params)}. To make per-row values follow "
                "their rows, use sampler.plan(X, y).carry(values)."
            )
        return self._build(X, y)

    @available_if(lambda self: self._makes_plans())  # type: ignore[untyped-decorator]
    def plan(self, X: Any, y: Any) -> Plan:
        """Decide the output without building it. See `gpuimb.plan.Plan`."""
        return self._plan(*self._admit(X, y), builds=False)

    def _fit_resample(self, X: Any, y: Any) -> Any:
        return self._build(X, y)

    def _choose(self, data: Data, targets: dict[int, int]) -> Recipe:
        """The method itself. `targets` is `sampling_strategy_`, keyed by class code."""
        raise NotImplementedError(f"{type(self).__name__} must define _fit_resample(self, X, y).")

    def _features_of(self, X: Container) -> tuple[Features | None, Layout]:
        if not self._reads_features:
            return None, Layout()
        features = plain_features(X)
        return features, Layout(dtype=features.stored.dtype.name)

    def _work(self, sizes: list[int], targets: dict[int, int]) -> float:
        """Roughly how many pairs of rows the method compares."""
        return float(sum(sizes)) * (sum(sizes) - max(sizes))

    def _missed_target(self) -> str:
        """Why the method can end off its target, and what to do about it."""
        return ""

    def _admit(self, X: Any, y: Any) -> tuple[Container, Labels]:
        rules.check_parameters(self)
        container = open_container(X)
        if not len(container):
            raise ValueError("X has no rows. Give rows of at least two classes.")
        labels = read_labels(y, len(container))
        record_columns(self, container)
        return container, labels

    def _check(self, X: Container, y: Labels) -> None:
        self._set_targets(y.classes, y.counts(), y.codes)
        with on_device(X.device):
            self._features_of(X)

    def _set_targets(self, classes: Array, sizes: list[int], codes: Array) -> dict[int, int]:
        self.sampling_strategy_ = resolve_strategy(
            self.sampling_strategy,
            {label: size for label, size in zip(classes, sizes, strict=True) if size},
            self._sampling_type,
            lambda function: function(classes[to_host(codes)]),
            lenient=bool(getattr(self, "ensure_counts", False)),
        )
        if self._sampling_type in UNTARGETED:
            return {}
        strategy = self.sampling_strategy_
        return {code: strategy[label] for code, label in enumerate(classes) if label in strategy}

    def _threads(self) -> AbstractContextManager[None]:
        n_jobs = getattr(self, "n_jobs", None)
        return (
            nullcontext() if n_jobs is None else config_context(n_threads=effective_n_jobs(n_jobs))
        )

    def _build(self, X: Any, y: Any) -> tuple[Any, Any]:
        container, labels = self._admit(X, y)
        plan = self._plan(container, labels, builds=True)
        with self._threads():
            return plan.apply(container), plan.labels

    def _plan(self, X: Container, y: Labels, *, builds: bool) -> Plan:
        sizes = y.counts()
        targets = self._set_targets(y.classes, sizes, y.codes)
        if builds and self._sampling_type == OVER:
            check_plan_fits(sum(targets.values()), X.device)
            check_output_fits(X, len(X) + sum(targets.values()))
            X.check_seeds_fit(sum(sizes[code] for code, n in targets.items() if n))
        with on_device(X.device):
            features, layout = self._features_of(X)
        # Wide sparse rows cost the CPU their stored values, but a GPU every column.
        searched = features is not None and not X.is_sparse
        work = self._work(sizes, targets) * X.n_columns if searched else 0.0
        name = type(self).__name__
        with (
            self._threads(),
            running(name, X.device, work, distributed=X.is_distributed) as backend,
        ):
            recipe = self._run(Data(backend, y.codes, y.classes, features), targets)
            selects = self._keeps_index and recipe.only_takes
            keeps_index = selects and X.can_keep_labels(y.container.index)
            return Plan(recipe, layout, X, y, keeps_index=keeps_index)

    def _run(self, data: Data, targets: dict[int, int]) -> Recipe:
        if self._sampling_type == OVER:
            check_plan_fits(sum(targets.values()), data.backend.device)
        recipe = self._choose(data, targets)
        if self._has_sample_indices:
            self.sample_indices_ = to_host(recipe.sources())
        self._report_counts(data, targets, recipe)
        return recipe

    def _run_on(self, data: Data) -> Recipe:
        """As one step of another sampler."""
        rules.check_parameters(self)
        if not self._makes_plans():
            raise TypeError(
                f"{type(self).__name__} has its own _fit_resample, so it cannot be part of "
                "another sampler. Chain the two in a gpuimb.pipeline.Pipeline."
            )
        return self._run(data, self._set_targets(data.classes, data.sizes, data.codes))

    def _report_counts(self, data: Data, targets: dict[int, int], recipe: Recipe) -> None:
        name, kind = type(self).__name__, self._sampling_type
        if kind in UNTARGETED or (kind in (OVER, UNDER) and not self._missed_target()):
            return
        after = to_host(tally(recipe.lookup(data.codes), len(data.sizes))).tolist()
        for code, target in targets.items():
            if kind not in (OVER, UNDER):
                if not after[code]:
                    warn(
                        f"{name} removed all {data.sizes[code]:,} rows of {data.name(code)}. "
                        "Leave it out of sampling_strategy, or clean less strictly."
                    )
                continue
            wanted = target + data.sizes[code] * (kind == OVER)
            if abs(after[code] - wanted) > _TOLERATED_MISS * wanted and code not in data.explained:
                warn(
                    f"{name} left {data.name(code)} with {after[code]:,} rows, not the "
                    f"{wanted:,} asked for. {self._missed_target()}"
                )

    def _resample_with_own_code(self, X: Any, y: Any, params: Mapping[str, Any]) -> Any:
        container, labels = self._admit(X, y)
        if container.is_distributed:
            raise NotImplementedError(
                f"{type(self).__name__} runs its own code on whole arrays, and X is a Dask "
                "collection. Call X.compute() first."
            )
        self._check(container, labels)
        with on_device(container.device):
            device = container.device if labels.classes.dtype.kind in "biuf" else None
            plain_y = move(labels.classes, device)[move(labels.codes, device)]
            X_new, y_new, *rest = self._fit_resample(container.plain(), plain_y, **params)
            return container.from_plain(X_new), _like_labels(labels, y_new), *rest

    def __sklearn_tags__(self) -> Any:
        anything = not self._reads_features
        return TagsOfSampler(
            estimator_type="sampler",
            target_tags=TargetTags(required=True),
            input_tags=SamplerInputTags(sparse=True, allow_nan=anything, string=anything),
            sampler_tags=SamplerTags(self._has_sample_indices),
        )


def _like_labels(labels: Labels, values: Any) -> Any:
    host = np.asarray(values) if device_of(values) is None else to_host(values)
    if host.ndim != 1 or not np.isin(host, labels.classes).all():
        return values  # other labels than y's, which its container may not be able to hold
    return labels_from(labels.exemplars(), np.searchsorted(labels.classes, host))


class FunctionSampler(BaseSampler):
    """Resample with any function `func(X, y, **kw_args)` that returns the new X and y.

    Parameters
    ----------
    func : callable or None
        None changes nothing.
    accept_sparse : bool
    kw_args : dict or None
    validate : bool
        False hands X and y over unchecked and returns the result as it is, which suits
        regression targets and text.

    >>> FunctionSampler(func=lambda X, y: (X[:2], y[:2])).fit_resample([[1], [2], [3]], [0, 1, 1])
    ([[1], [2]], [0, 1])
    """

    _rules: ClassVar = {
        "func": rules.CALLABLE | rules.NONE,
        "accept_sparse": rules.BOOLEAN,
        "kw_args": rules.instance(dict) | rules.NONE,
        "validate": rules.BOOLEAN,
    }

    def __init__(
        self,
        *,
        func: Callable[..., Any] | None = None,
        accept_sparse: bool = True,
        kw_args: dict[str, Any] | None = None,
        validate: bool = True,
    ) -> None:
        super().__init__()
        self.func = func
        self.accept_sparse = accept_sparse
        self.kw_args = kw_args
        self.validate = validate

    def fit(self, X: Any, y: Any) -> Self:
        if self.validate is not False:
            return super().fit(X, y)
        rules.check_parameters(self)
        self.sampling_strategy_ = self.sampling_strategy
        return self

    def fit_resample(self, X: Any, y: Any, **params: Any) -> Any:
        if self.validate is not False:
            return super().fit_resample(X, y, **params)
        return self.fit(X, y)._fit_resample(X, y, **params)

    def _features_of(self, X: Container) -> tuple[Features | None, Layout]:
        if X.is_sparse and not self.accept_sparse:
            raise TypeError("X is sparse. Pass dense data, or set accept_sparse=True.")
        return super()._features_of(X)

    def _fit_resample(self, X: Any, y: Any) -> Any:
        return (X, y) if self.func is None else self.func(X, y, **(self.kw_args or {}))
