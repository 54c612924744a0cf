"""Importance under-sampling with no Plan, for tables that stay in their own engine."""

from collections.abc import Hashable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from gpuimb._core import rules
from gpuimb._core.types import Seed, Strategy
from gpuimb._thinning.fitting import fitted_sieve, thinned


class StreamingUnderSampler(BaseEstimator):  # type: ignore[misc]
    """Thin a table of any size where it already is, with weights that undo the bias.

    It is `ImportanceUnderSampler` for tables that no one process could hold a Plan for. Whether a
    row stays depends on that row and the seed alone, so every engine keeps the same rows, in any
    order and partitioning. The classes' sizes are right on average, and not exactly.

    A table is a pandas, cuDF or Dask frame, a polars DataFrame or LazyFrame, an Arrow table or
    batch, a DuckDB relation, a Spark DataFrame, or a Hugging Face `Dataset` or `IterableDataset`.

    Parameters
    ----------
    sampling_strategy : float, str or dict
        A float is the smallest class's size over each other's afterwards, and a class that is
        already no larger than that stays whole. "auto" cuts every class to the smallest's size. A
        dict maps a label to the rows to keep.
    importance : bool
        Whether rows that look like the rare classes are kept more often. If not, the draw is
        uniform, and only the label and the key are read.
    key : column name, list of names, or None
        What identifies a row. It is no feature. With None the whole row does, so exact copies are
        kept or dropped together, and `fit` refuses a table with too many for the weights to hold.
    weight : str
        The name of the weight column. If the table has one already, it is multiplied.
    random_state : int, RandomState or None
        The seed. `fit` fixes it even if it is None.

    Attributes
    ----------
    class_sizes_ : dict
        Each label's number of rows in the table that was fitted on.
    sampling_strategy_ : dict
        For each label that is cut, the rows that stay of those, on average.

    >>> import pandas as pd
    >>> table = pd.DataFrame({"id": range(20_000), "amount": np.random.RandomState(0).rand(20_000)})
    >>> table["fraud"] = table.amount > 0.995
    >>> sampler = StreamingUnderSampler(key="id", random_state=0).fit(table, "fraud")
    >>> thin = sampler.thin(table)
    >>> list(thin), len(thin) < 1500, int(thin.fraud.sum()) == sampler.class_sizes_[True]
    (['id', 'amount', 'fraud', 'sample_weight'], True, True)
    """

    _rules: ClassVar = {
        "sampling_strategy": rules.number(0, 1, above=True)
        | rules.instance(str)
        | rules.instance(dict),
        "importance": rules.BOOLEAN,
        "key": rules.instance(str) | rules.integer(0) | rules.SEQUENCE | rules.NONE,
        "weight": rules.instance(str),
        "random_state": rules.RANDOM_STATE,
    }

    def __init__(
        self,
        sampling_strategy: Strategy = 0.1,
        *,
        importance: bool = True,
        key: Any = None,
        weight: str = "sample_weight",
        random_state: Seed = None,
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.importance = importance
        self.key = key
        self.weight = weight
        self.random_state = random_state

    def fit(self, table: Any, label: Hashable) -> Self:
        """Count the classes in the column named `label`, and fit the pilot.

        That takes two passes, or one without `importance`, and memory for some thousands of rows.
        """
        rules.check_parameters(self)
        key = [] if self.key is None else [self.key] if np.ndim(self.key) == 0 else list(self.key)
        self._sieve, self.class_sizes_, self.sampling_strategy_ = fitted_sieve(
            table,
            label,
            key=key,
            weight=self.weight,
            strategy=self.sampling_strategy,
            importance=self.importance,
            rng=check_random_state(self.random_state),
        )
        return self

    def thin(self, table: Any) -> Any:
        """The rows that stay, with all their columns and a weight, as the same kind of table.

        The result is lazy if the table is. A class that `fit` did not see is kept whole.
        """
        check_is_fitted(self)
        return thinned(self._sieve, table)
