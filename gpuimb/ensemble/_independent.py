"""Members that are fitted independently, each a pipeline of a sampler and a classifier."""

from collections.abc import Callable
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state

from gpuimb._core.arrays import Array, move
from gpuimb._core.types import Estimator, Table
from gpuimb._interop.answers import decisions, device_of_rows, probabilities, total, where_readable
from gpuimb._interop.estimators import seed_estimator
from gpuimb._interop.in_codes import in_codes
from gpuimb.ensemble._base import LARGEST_SEED, BaseEnsemble, HasMembers
from gpuimb.pipeline import Pipeline


def with_columns(X: Table, features: Array) -> Any:
    if np.array_equal(features, np.arange(X.shape[1])):
        return X
    if nw.dependencies.is_into_dataframe(X):
        return nw.from_native(X, eager_only=True)[:, features.tolist()].to_native()
    return X[:, move(features, device_of_rows(X))]


def seeded_member(template: Pipeline, seed: int) -> Any:
    return seed_estimator(clone(template), np.random.RandomState(seed))


class IndependentMembers(HasMembers, BaseEnsemble):
    estimators_features_: list[Array]

    def _template(self, sampler: Estimator, classes: Array) -> Pipeline:
        return Pipeline([("sampler", sampler), ("classifier", in_codes(self._learner(), classes))])

    def _seeds(self) -> list[int]:
        """A seed for each member, drawn so that a warm start gives the members of a single fit."""
        rng = check_random_state(self.random_state)
        seeds: list[int] = rng.randint(LARGEST_SEED, size=self.n_estimators).tolist()
        return seeds

    def _summed(self, answer: Callable[[Any, Any], Array], X: Table) -> Array:
        """The sum over the members of `answer(classifier, X's columns for it)`."""

        def of_member(rows: Any, position: int) -> Array:
            columns = with_columns(rows, self.estimators_features_[position])
            return answer(self.estimators_[position][-1], columns)

        def of_all(rows: Any) -> Array:
            return total(self._in_parallel(partial(of_member, rows), range(len(self)), rows))

        return where_readable(self.estimators_[0][-1], of_all, X)

    def _probabilities(self, X: Table) -> Array:
        return self._summed(partial(probabilities, labels=np.arange(self.n_classes_)), X) / len(
            self
        )

    def _mean_decision(self, X: Table) -> Array:
        if any(len(member[-1].classes_) < self.n_classes_ for member in self):
            raise ValueError(
                "Some members saw too few classes for their decision functions to be averaged. "
                "Use predict_proba."
            )
        return self._summed(decisions, X) / len(self)
