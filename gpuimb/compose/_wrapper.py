"""What the estimators that wrap another estimator share."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gpuimb._core import rules
from gpuimb._core.arrays import Array, device_of, move, namespace, on_device
from gpuimb._core.types import Estimator, PerRow, Table
from gpuimb._inputs.pairing import paired, without_columns
from gpuimb._interop.estimators import as_array, cloned, reads_device
from gpuimb._interop.fitting import accuracy_of, checked_weights, weight_keyword
from gpuimb._interop.placement import collected_for, host_array, place_of, placed_for
from gpuimb._interop.samplers import length_of, per_row_values, restores_shares, samplers_in
from gpuimb._learning import parts
from gpuimb._learning.chain import (
    WEIGHTS,
    Rows,
    fit_steps,
    needs_real_validation,
    with_real_validation,
)
from gpuimb._learning.dataset import Dataset
from gpuimb._y import KINDS, YKind
from gpuimb.containers import answer_for, is_proxy
from gpuimb.containers.streamed.order import require_order


def estimator_has(name: str) -> Any:
    return available_if(lambda self: hasattr(vars(self).get("estimator_", self.estimator), name))


class Wrapper(MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """The base of wrappers, which pass on the answers of `estimator_`, on X's device."""

    estimator: Estimator
    estimator_: Any
    _label_name: str | None = None
    _apart: tuple[str, ...] = ()  # the columns of groups and time, which the estimator never sees
    _kind_name = "classes"
    _fits_its_estimator_once = True

    def __getattr__(self, name: str) -> Any:
        """The fitted estimator's own attributes, such as `coef_`, show through."""
        if name.endswith("_") and not name.startswith("_") and "estimator_" in vars(self):
            return getattr(self.estimator_, name)
        return object.__getattribute__(self, name)

    @property
    def n_features_in_(self) -> int:
        """The number of columns that the estimator was fitted on."""
        return int(self.estimator_.n_features_in_)

    @property
    def feature_names_in_(self) -> Array:
        """The names of those columns, if X was a frame whose column names are all text."""
        return self.estimator_.feature_names_in_

    @property
    def feature_importances_(self) -> Array:
        """The fitted estimator's importances, if it has them: one value for each column."""
        check_is_fitted(self, "estimator_")
        return host_array(self.estimator_.feature_importances_)

    @property
    def _kind(self) -> YKind:
        return KINDS[self._kind_name]

    def predict(self, X: Table) -> Any:
        """The estimator's answer for each row of X."""
        return self._ask("predict", X)

    def _checked(self, X: Table, y: PerRow, sample_weight: PerRow) -> tuple[Any, Any, Any]:
        rules.check_parameters(self)
        X, y, self._label_name, *_ = pair = paired(X, y)
        if np.isscalar(sample_weight):
            sample_weight = np.full(length_of(y) or 0, sample_weight)
        return X, y, pair.in_step(sample_weight, "sample_weight")

    def _fit_estimator(
        self, X: Table, y: PerRow, weights: Any, params: dict[str, Any], sampler: Estimator = None
    ) -> tuple[Any, Any]:
        """Set `estimator_`, and return the y and the weights that it was given."""
        model, kind, n_rows = cloned(self.estimator), self._kind, length_of(y) or 0
        samplers = samplers_in(sampler) + parts.samplers_before_learner(model)
        parts.refuse_inner_splitter(parts.learner_in(model), samplers)
        if weights is not None or restores_shares(sampler):
            weight_keyword(model)
        rows = Rows(X, y, params | ({} if weights is None else {WEIGHTS: weights}))
        if needs_real_validation(model, samplers, params, n_rows, is_structured=False):
            weights, values = checked_weights(weights, n_rows), per_row_values(params, X)
            data = Dataset(X, kind.plain(y), weights, params=values)
            rows = with_real_validation(model, data, kind, params)
        if sampler is not None:
            parts.tell_of_real_rows(model, rows.y, rows.params.get(WEIGHTS))
            rows = rows.resampled(sampler, {})
        self.estimator_ = fit_steps(model, rows, kind)
        return rows.y, rows.params.get(WEIGHTS)

    def _features(self, X: Table) -> Any:
        return without_columns(X, (self._label_name, *self._apart))

    def _ask(self, method: str, X: Table) -> Any:
        check_is_fitted(self, "estimator_")
        X = self._features(X)
        require_order(X, "X")
        X = collected_for(self.estimator_, X)[0]
        answer = getattr(self.estimator_, method)(placed_for(self.estimator_, X))
        if reads_device(self.estimator_) or is_proxy(X) or (device := place_of(X)) is None:
            return answer_for(X, answer)
        is_numeric = isinstance(answer, np.ndarray) and answer.dtype.kind in "biuf"
        return move(answer, device) if is_numeric else answer

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        held = [vars(self)[name] for name in ("sampler", "estimator") if name in vars(self)]
        if all(hasattr(part, "__sklearn_tags__") for part in held):
            takes = [get_tags(part).input_tags for part in held]
            tags.input_tags.sparse = all(part.sparse for part in takes)
            tags.input_tags.allow_nan = all(part.allow_nan for part in takes)
        return tags


class RegressorWrapper(RegressorMixin, Wrapper):  # type: ignore[misc]
    _kind_name = "quantities"

    def score(self, X: Table, y: PerRow, sample_weight: PerRow = None) -> float:
        """R². Where the rare values matter most, prefer `gpuimb.metrics.sera`."""
        return accuracy_of(self, X, y, sample_weight, r2_score)


class ClassifierWrapper(ClassifierMixin, Wrapper):  # type: ignore[misc]
    def _factors(self) -> Array | None:
        """What each outcome's probability is multiplied by, if anything."""
        return None

    def _require_probabilities(self, why: str) -> None:
        if not hasattr(self.estimator, "predict_proba"):
            raise ValueError(
                f"{why}, and {type(self.estimator).__name__} has no predict_proba. Choose an "
                "estimator that has, or wrap it in CalibratedClassifierCV."
            )

    def _from_probabilities(self, method: str, X: Table, finish: Any) -> Any:
        check_is_fitted(self, "estimator_")
        if (factors := self._factors()) is None:
            return self._ask(method, X)
        table = self._kind.rescaled(self._ask("predict_proba", X), factors)
        with on_device(device_of(table)):
            return answer_for(X, finish(table))

    def predict(self, X: Table) -> Any:
        """Each row's label, or its row of flags if y was a label matrix."""
        return self._from_probabilities(
            "predict", X, lambda p: self._kind.decided(p, self.classes_)
        )

    @estimator_has("predict_proba")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Table) -> Any:
        """Each class's probability, in the order of `classes_`."""
        return self._from_probabilities("predict_proba", X, lambda table: table)

    @estimator_has("predict_proba")  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Table) -> Array:
        """The logarithm of `predict_proba`."""
        table = as_array(self.predict_proba(X))
        with np.errstate(divide="ignore"), on_device(device_of(table)):
            return answer_for(X, namespace(table).log(table))

    @estimator_has("decision_function")  # type: ignore[untyped-decorator]
    def decision_function(self, X: Table) -> Any:
        """The estimator's scores, or the log-odds if the probabilities are corrected."""
        return self._from_probabilities("decision_function", X, self._kind.log_odds)

    def score(self, X: Table, y: PerRow, sample_weight: PerRow = None) -> float:
        """Plain accuracy. On imbalanced data, prefer the scores in `gpuimb.metrics`."""
        return accuracy_of(self, X, y, sample_weight)
