"""A model that takes all that a comparison takes: groups, time, y by name, and any container."""

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any, ClassVar, Self

from gpuimb._core import rules
from gpuimb._core.types import Estimator, PerRow, Table
from gpuimb._inputs.pairing import column_names, without_columns
from gpuimb._interop.estimators import cloned, library_of
from gpuimb._learning import parts, stopping
from gpuimb._learning.chain import fit_chain, splits_for_itself
from gpuimb._learning.dataset import Dataset, in_memory, names_among, read_dataset
from gpuimb.compose._wrapper import ClassifierWrapper, RegressorWrapper, Wrapper

_NAME = rules.Rule("a column's name, since arrays go to fit,", lambda v: isinstance(v, str))


class Chain(Wrapper):
    """A model that is fitted as a comparison fitted it, with the same columns and parameters."""

    _rules: ClassVar = {
        "estimator": rules.having("fit", "predict"),
        "groups": _NAME | rules.NONE,
        "time": _NAME | rules.NONE,
    }
    _REMEMBERED: ClassVar[tuple[str, ...]] = "_kind_name", "_fit_params", "_unnamed", "_gap"
    _fit_params: Mapping[str, Any] = MappingProxyType({})  # that it was compared with
    _unnamed: tuple[str, ...] = ()  # "groups" or "time", if those were no columns of X
    _gap = 0
    _fits_its_estimator_once = False

    def __init__(self, estimator: Estimator, *, groups: str | None = None, time: str | None = None):
        self.estimator = estimator
        self.groups = groups
        self.time = time

    def __sklearn_clone__(self) -> Self:
        twin: Self = super().__sklearn_clone__()
        twin.__dict__.update(
            {name: v for name, v in vars(self).items() if name in self._REMEMBERED}
        )
        return twin

    def _read(
        self,
        X: Table,
        y: PerRow,
        arrays: dict[str, Any],
        sample_weight: PerRow,
        params: dict[str, Any],
    ) -> tuple[Dataset, dict[str, Any]]:
        rules.check_parameters(self)
        cloned(self.estimator)
        given = {name: getattr(self, name) if v is None else v for name, v in arrays.items()}
        self._label_name = y if isinstance(y, str) else None
        self._apart = names_among(self.groups, self.time, *given.values())
        params = stopping.with_validation_rows({**self._fit_params, **params}, self._features)
        costs = getattr(self, "costs", None)
        data = read_dataset(
            X, y, self._kind, **given, sample_weight=sample_weight, costs=costs, params=params
        )
        return replace(data, X=self._features(data.X), gap=self._gap), params

    def _lacking(self, data: Dataset) -> list[str]:
        had = {"groups": data.groups, "time": data.times}
        return [name for name in self._unnamed if had[name] is None]

    def _refuse_to_split(self, data: Dataset, why: str) -> None:
        if lacking := self._lacking(data):
            raise ValueError(
                f"{why} holds rows out, and this model was compared on rows with "
                f"{' and '.join(lacking)}, which a blind split would mix. Pass "
                f"{', '.join(f'{name}=' for name in lacking)} to fit."
            )

    def _fit_rows(self, data: Dataset, params: Mapping[str, Any]) -> Self:
        learner = parts.learner_in(self.estimator)
        if (
            splits_for_itself(learner)
            or stopping.awaits_validation(learner, params)
            or stopping.picks_validation(learner, params, len(data))
        ):
            self._refuse_to_split(data, type(learner).__name__)
        self.estimator_ = fit_chain(self.estimator, data, self._kind, params)
        library = own if (own := library_of(data.X)) in ("polars", "pyarrow") else "pandas"
        self._frame = library, column_names(data.X)
        return self

    def fit(
        self,
        X: Table,
        y: PerRow,
        *,
        groups: Any = None,
        time: Any = None,
        sample_weight: PerRow = None,
        **params: Any,
    ) -> Self:
        """Fit the estimator. `params` go to its learner, and validation rows are transformed."""
        arrays = {"groups": groups, "time": time}
        return self._fit_rows(*self._read(X, y, arrays, sample_weight, params))

    def _features(self, X: Table) -> Any:
        return without_columns(in_memory(X), (self._label_name, *self._apart))


class ChainClassifier(Chain, ClassifierWrapper):
    pass


class ChainRegressor(Chain, RegressorWrapper):
    pass
