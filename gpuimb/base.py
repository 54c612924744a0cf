"""The base of every sampler, and FunctionSampler."""

from abc import ABCMeta
from collections.abc import Callable, Collection
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin
from sklearn.utils import TargetTags
from sklearn.utils.metaestimators import available_if

from gpuimb._core import rules
from gpuimb._core.arrays import Array, to_host
from gpuimb._core.recipe import Layout, Recipe
from gpuimb._core.tags import Action, SamplerInputTags, SamplerTags, TagsOfSampler, tags_of
from gpuimb._core.types import Estimator, PerRow, Strategy, Table
from gpuimb._inputs.features import Features, check_table
from gpuimb._inputs.pairing import paired
from gpuimb._inputs.tables import TableColumns, all_but, table_features, unchecked_features
from gpuimb._interop.routing import set_requests
from gpuimb._interop.samplers import warn_of_dropped_weights
from gpuimb._sampling import run
from gpuimb._sampling.data import Data
from gpuimb._sampling.strategy import UNTARGETED, resolve_strategy
from gpuimb._y import KINDS
from gpuimb._y.base import ReadY
from gpuimb.containers import Container
from gpuimb.plan import Plan

__all__ = ["BaseSampler", "FunctionSampler", "SamplerMixin", "is_sampler"]


def is_sampler(estimator: Estimator) -> bool:
    """Whether an object is a sampler, gpuimb's or another library's.

    >>> is_sampler(FunctionSampler())
    True
    """
    return getattr(estimator, "_estimator_type", None) == "sampler" or (
        hasattr(estimator, "fit_resample") and not hasattr(estimator, "steps")
    )


class SamplerMixin(metaclass=ABCMeta):  # noqa: B024
    """Marks a class as a sampler. Inherit from `BaseSampler` to get the behaviour too."""

    _estimator_type = "sampler"


class BaseSampler(SamplerMixin, OneToOneFeatureMixin, BaseEstimator):  # type: ignore[misc]
    """The base of every sampler.

    To write your own, subclass this or one of the bases in `over_sampling.base` and
    `under_sampling.base`, and define `choose`. See `gpuimb.extend`.

    A subclass written for imbalanced-learn, with `_fit_resample(self, X, y)`, works too. It gets
    checked arrays (CuPy's for device input) with `sampling_strategy_` set, and returns the new X
    and y, which are put back into the caller's containers. Such a sampler has no `plan`.

    >>> class EveryOtherRow(BaseSampler):
    ...     def _fit_resample(self, X, y):
    ...         return X[::2], y[::2]
    >>> EveryOtherRow().fit_resample([[1], [2], [3], [4]], [0, 0, 1, 1])
    ([[1], [3]], [0, 1])

    Parameters
    ----------
    sampling_strategy : any
        Which classes to resample, and to what size. This base only stores it.

    Attributes
    ----------
    sampling_strategy_ : dict
        For each targeted label, the rows to add (over-sampling) or to keep.
    n_features_in_ : int
        The number of columns in X.
    feature_names_in_ : ndarray
        Set when X is a frame whose column names are all text.
    """

    _sampling_type: Action = "bypass"  # imbalanced-learn's name for the tag `action`
    _parameter_constraints: ClassVar[dict[str, Any]] = {}  # subclasses for the peer extend this
    _rules: ClassVar[dict[str, rules.Rule]] = {
        "random_state": rules.RANDOM_STATE,
        "n_jobs": rules.N_JOBS,
        "clip": rules.BOOLEAN,
    }
    sample_indices_: Array
    metric = "euclidean"  # also for a sampler that was pickled before it had the parameter

    def __init__(self, sampling_strategy: Strategy = "auto") -> None:
        self.sampling_strategy = sampling_strategy

    def fit(self, X: Table, y: PerRow) -> Self:
        """Check the input and work out `sampling_strategy_`, without resampling."""
        run.check(self, X, y)
        return self

    def fit_resample(self, X: Table, y: PerRow, **params: Any) -> Any:
        """Return the resampled `(X, y)`, each in the type, dtypes and place that it came in.

        `y` may be the name of one of a table's columns. The new X then lacks that column.
        """
        if not self._makes_plans():
            return run.resample_by_own_code(self, X, y, params)
        if params:
            raise TypeError(
                f"{type(self).__name__} takes no {sorted(params)}. To make per-row values follow "
                "their rows, use sampler.plan(X, y).carry(values)."
            )
        plan, X_new = run.resample(self, X, y)
        if plan.is_weighted:
            warn_of_dropped_weights(self)
        return X_new, plan.labels

    @available_if(lambda self: self._makes_plans())  # type: ignore[untyped-decorator]
    def plan(self, X: Table, y: PerRow) -> Plan:
        """Decide what each output row is, without building any. See `gpuimb.plan.Plan`."""
        return run.resample(self, X, y, builds=False)[0]

    def is_rare(self, y: Array) -> Array:
        """For a sampler of quantities: which of these numbers are rare. By default none is.

        Sorted y is cut into runs of rare and of common values, which `choose` sees as classes.
        """
        return np.zeros(len(y), bool)

    def choose(self, data: Data, targets: dict[int, int]) -> Recipe:
        """The method itself: return `data.recipe(...)`. gpuimb calls it, and a subclass defines it.

        `data` is a `gpuimb.extend.Data`, and `targets` is `sampling_strategy_` keyed by class code.
        """
        raise NotImplementedError(
            f"{type(self).__name__} must define choose(self, data, targets), or else "
            "_fit_resample(self, X, y)."
        )

    def set_fit_resample_request(self, **requests: bool | str | None) -> Self:
        """With metadata routing on, say what a pipeline should pass to your own `fit_resample`.

        Each keyword is one of its parameters. True asks for the pipeline's fit parameter of that
        name, a str for the one of another name, False for nothing, and None for an error if given.
        """
        set_requests(self, requests)
        return self

    def _fit_resample(self, X: Table, y: PerRow) -> Any:
        plan, X_new = self._plan_and_rows(X, y)
        return X_new, plan.labels

    def _plan_and_rows(self, X: Table, y: PerRow) -> tuple[Plan, Any]:
        return run.resample(self, X, y)

    def _makes_plans(self) -> bool:
        return type(self)._fit_resample is BaseSampler._fit_resample

    @property
    def _follows_its_plan(self) -> bool:
        """Whether `choose` alone decides what `fit_resample` returns."""
        return self._makes_plans() and type(self).fit_resample is BaseSampler.fit_resample

    @property
    def _own_constraints(self) -> dict[str, Any]:
        return self._parameter_constraints

    def _check_X_y(self, X: Table, y: PerRow, accept_sparse: Any = None) -> tuple[Any, Any, bool]:
        """imbalanced-learn's hook, which is called before a subclass's own `_fit_resample`."""
        return X, y, False

    def _read_y(self, y: PerRow, n_rows: int) -> ReadY:
        return KINDS[tags_of(self).y_kind].read(y, n_rows, self.is_rare)

    def _categorical_columns(self, columns: TableColumns) -> list[int]:
        """The positions of the columns that the method takes for categories."""
        return []

    def _note_levels(self, levels: list[tuple[str, Array]]) -> None:
        """A hook that is given each categorical column's name and its sorted values."""

    def _features_of(
        self, X: Container, left_out: Collection[int] = ()
    ) -> tuple[Features | None, Layout]:
        """What distances are measured on, and how a new row gets each column."""
        if (tags := tags_of(self)).reads == "nothing":
            return None, Layout()
        check_table(X)
        columns = TableColumns(X, left_out)
        if tags.reads == "values":
            return unchecked_features(X, all_but(X, left_out)), Layout()
        categorical = self._categorical_columns(columns)
        numeric = all_but(X, [*left_out, *categorical])
        fix = None if tags.missing_categories else "Fill them with a category of their own"
        features, layout, levels = table_features(X, numeric, categorical, missing_category_fix=fix)
        self._note_levels(list(zip(map(columns.name, categorical), levels, strict=True)))
        return features, layout

    def _pairs(self, sizes: list[int], targets: dict[int, int]) -> float:
        """Roughly how many pairs of rows the method compares."""
        return float(sum(sizes)) * (sum(sizes) - max(sizes))

    def _strategy_for(self, sizes: dict[Any, int]) -> Any:
        return self.sampling_strategy

    def _targets_for(self, data: Data) -> dict[int, int]:
        return self._set_targets(data.classes, data.sizes, data.codes, data._overall_sizes)

    def _set_targets(
        self, classes: Array, sizes: list[int], codes: Any, overall: Any = None
    ) -> dict[int, int]:
        """Set `sampling_strategy_`, and return it keyed by class code.

        If these rows are one group among others, `overall` has the classes' sizes in all of them.
        """
        if (tags := tags_of(self)).y_kind != "classes":
            return {}
        by_label = {label: size for label, size in zip(classes, sizes, strict=True) if size}
        self.sampling_strategy_ = resolve_strategy(
            self._strategy_for(by_label),
            by_label,
            tags.action,
            lambda function: function(classes[to_host(codes)]),
            lenient=bool(getattr(self, "ensure_counts", False)),
            overall=overall and dict(zip(classes, overall, strict=True)),
        )
        if tags.action in UNTARGETED:
            return {}
        strategy = self.sampling_strategy_
        return {code: strategy[label] for code, label in enumerate(classes) if label in strategy}

    def __sklearn_tags__(self) -> TagsOfSampler:
        return TagsOfSampler(
            estimator_type="sampler",
            target_tags=TargetTags(required=True),
            input_tags=SamplerInputTags(sparse=True),
            sampler_tags=SamplerTags(action=self._sampling_type),
        )


class FunctionSampler(BaseSampler):
    """Resample with any function `func(X, y, **kw_args)` that returns the new X and y.

    Parameters
    ----------
    func : callable or None
        The function. None changes nothing.
    accept_sparse : bool
        Whether the function can take a sparse X.
    kw_args : dict or None
        Further keyword arguments for the function.
    validate : bool
        Whether to check X and y, and put the result back into their containers. False hands them
        over as they are, which suits regression targets and text.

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

    def fit(self, X: Table, y: PerRow) -> Self:
        if self.validate is not False:
            return super().fit(X, y)
        rules.check_parameters(self)
        self.sampling_strategy_ = self.sampling_strategy
        return self

    def fit_resample(self, X: Table, y: PerRow, **params: Any) -> Any:
        if self.validate is not False:
            return super().fit_resample(X, y, **params)
        X, y, *_ = paired(X, y)
        return self.fit(X, y)._fit_resample(X, y, **params)

    def _categorical_columns(self, columns: TableColumns) -> list[int]:
        if columns.is_sparse and not self.accept_sparse:
            raise TypeError("X is sparse. Pass dense data, or set accept_sparse=True.")
        return []

    def _fit_resample(self, X: Table, y: PerRow) -> Any:
        return (X, y) if self.func is None else self.func(X, y, **(self.kw_args or {}))
