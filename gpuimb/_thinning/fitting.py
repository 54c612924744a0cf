"""From a table and a sampler's settings to a Sieve, and from a Sieve to the thinned table."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np

from gpuimb._sampling.strategy import UNDER, resolve_strategy
from gpuimb._thinning.batches import require_columns
from gpuimb._thinning.chances import is_met_already
from gpuimb._thinning.engines import engine_of
from gpuimb._thinning.sieve import Roles, Sieve
from gpuimb._thinning.survey import Census, ScoreCounts


def _sizes_by_label(census: Census) -> dict[Any, int]:
    if not census.sizes:
        raise ValueError("The table has no rows. Give rows of at least two classes.")
    sizes = {census.labels[digest]: n for digest, n in census.sizes.items()}
    return dict(sorted(sizes.items(), key=lambda item: (isinstance(item[0], str), item[0])))


def fitted_sieve(
    table: Any,
    label: Hashable,
    *,
    key: list[Hashable],
    weight: str,
    strategy: Any,
    importance: bool,
    rng: np.random.RandomState,
) -> tuple[Sieve, dict[Any, int], dict[Any, int]]:
    """Also gives each label's size, and the sizes wanted for those that are cut."""
    if not isinstance(label, str | int):
        raise TypeError(
            f"The label must be the name of one of the table's columns, and not a "
            f"{type(label).__name__}. Add it to the table, and give its name."
        )
    names = (engine := engine_of(table)).names()
    if weight in (label, *key) or key == [label]:
        raise ValueError(
            "The label, the key and the weight need columns of their own. Name others."
        )
    others = [name for name in names if name not in (label, weight, *key)]
    hashed, features = key or [label, *others], others if importance else []
    require_columns(names, [label, *hashed, *features])
    if hashed == [label]:
        raise ValueError("The table has no column that tells its rows apart. Add a key column.")
    seeds = rng.randint(2**64, size=2, dtype=np.uint64).tolist()
    roles = Roles(label, tuple(dict.fromkeys(hashed)), tuple(features), weight, *seeds)
    read = list(dict.fromkeys([label, *hashed, *features] if features else [label]))
    census = engine.summary(partial(Census, roles), read)
    sizes = _sizes_by_label(census)
    is_met = is_met_already(strategy, list(sizes.values()))
    wanted = resolve_strategy({} if is_met else strategy, sizes, UNDER, lambda function: function)
    wanted = {name: n for name, n in wanted.items() if n < sizes[name]}
    cut = sorted(digest for digest, name in census.labels.items() if name in wanted)
    counts = np.array([census.sizes[digest] for digest in cut], np.float64)
    sieve = Sieve(roles, np.array(cut, np.uint64), [wanted[census.labels[d]] for d in cut] / counts)
    if cut and features and (sieve := census.with_pilot(sieve, rng)).trees is not None:
        sieve = engine.summary(partial(ScoreCounts, sieve, counts), sieve.reads([])).scaled_sieve()
    return sieve, sizes, wanted


def thinned(sieve: Sieve, table: Any) -> Any:
    names = (engine := engine_of(table)).names()
    require_columns(names, sieve.reads(names))
    return engine.thinned(sieve)
