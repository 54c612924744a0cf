"""A number for each row."""

from typing import Any

import numpy as np
from sklearn import metrics

from gpuimb._core.arrays import Array
from gpuimb._inputs.quantities import read_numbers
from gpuimb._interop.placement import host_array
from gpuimb._targets.base import About, TargetKind
from gpuimb._targets.splitters import QuantileKFold
from gpuimb.metrics import sera
from gpuimb.regression._relevance import fitted_relevance, relevance_at


class QuantityKind(TargetKind):
    name = "quantities"
    weighted_name = "relevance weights"
    of_predictions = usual_scores = "neg_sera", "neg_root_mean_squared_error", "r2"
    chance = "r2", 0.0

    def plain(self, y: Any, n_rows: int | None = None) -> Array:
        return read_numbers(y, n_rows)[1]

    def about(self, given: About, y: Array) -> About:
        return given._replace(relevance=fitted_relevance(given.relevance, y))

    def splitter(self, n_splits: int, **shuffling: Any) -> Any:
        return QuantileKFold(n_splits, **shuffling)

    def strata(self, y: Array) -> Array:
        """Tenths of the range of ranks, the tails first."""
        tenths = np.searchsorted(np.quantile(y, np.arange(1, 10) / 10), y)
        return np.array([1, 3, 5, 7, 9, 8, 6, 4, 2, 0])[tenths]

    def outputs(self, model: Any, X: Any, y: Array, about: About) -> Array:
        return host_array(model.predict(X)).ravel()

    def balancing(self, y: Array, weights: Array | None, about: About) -> Array:
        """Half of the weight is shared out evenly, and half by relevance."""
        relevance = relevance_at(about.relevance, y)
        mean = np.average(relevance, weights=weights)
        return (1 + relevance / mean) / 2 if mean else np.ones(len(y))

    def scores(
        self, model: Any, X: Any, y: Array, weights: Array | None, about: About, ranked: bool
    ) -> dict[str, float]:
        pair, weighted = (y, host_array(model.predict(X)).ravel()), {"sample_weight": weights}
        return {
            "neg_sera": -sera(*pair, relevance=about.relevance, **weighted),
            "neg_root_mean_squared_error": -metrics.root_mean_squared_error(*pair, **weighted),
            "r2": metrics.r2_score(*pair, **weighted),
        }
