"""From a table and a sampler's settings to a Sieve, and from a Sieve to the thinned table."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from gpuimb._sampling.strategy import UNDER, resolve_strategy
from gpuimb._thinning import hashing
from gpuimb._thinning.batches import require_columns
from gpuimb._thinning.chances import is_met_already
from gpuimb._thinning.engines import engine_of
from gpuimb._thinning.sieve import Roles, Sieve
from gpuimb._thinning.survey import Census, ScoreCounts

_MOST_ERROR = 0.1  # the standard error of the weights' sum, as a share of it


def _sizes_by_label(census: Census) -> dict[Any, int]:
    if not census.sizes:
        raise ValueError("The table has no rows. Give rows of at least two classes.")
    sizes = {census.labels[digest]: n for digest, n in census.sizes.items()}
    return dict(sorted(sizes.items(), key=lambda item: (isinstance(item[0], str), item[0])))


def _refuse_too_many_copies(census: Census, n_kept: int, n_rows: float) -> None:
    """Copies stay or go together, so they multiply the variance of the weights' sum."""
    copies = census.mean_copies()
    if n_kept and copies > 4 and copies * (1 / n_kept - 1 / n_rows) > _MOST_ERROR**2:
        raise ValueError(
            f"A typical row of the table has about {copies:,.0f} exact copies, which would all "
            "stay or all go, so the weights would be far from right. Add a column that numbers the "
            "rows, and name it as key."
        )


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
    if not isinstance(label, str | Integral):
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
    read = list(dict.fromkeys([label, *hashed, *features] if features or not key else [label]))
    census = engine.summary(partial(Census, roles, counts_copies=not key), read)
    sizes = _sizes_by_label(census)
    # With the sizes in the seed, a table that this seed has thinned gets new draws.
    mixed = roles.keeping_seed + hashing.digest_of(sorted(census.sizes.items()))
    roles = replace(roles, keeping_seed=mixed & hashing.MASK)
    is_met = is_met_already(strategy, list(sizes.values()))
    wanted = resolve_strategy({} if is_met else strategy, sizes, UNDER, lambda function: function)
    wanted = {name: n for name, n in wanted.items() if n < sizes[name]}
    cut = sorted(digest for digest, name in census.labels.items() if name in wanted)
    counts = np.array([census.sizes[digest] for digest in cut], np.float64)
    if wanted:
        _refuse_too_many_copies(census, sum(wanted.values()), counts.sum())
    sieve = Sieve(roles, np.array(cut, np.uint64), [wanted[census.labels[d]] for d in cut] / counts)
    if cut and features and (sieve := census.with_pilot(sieve, rng)).trees is not None:
        sieve = engine.summary(partial(ScoreCounts, sieve, counts), sieve.reads([])).scaled_sieve()
    return sieve, sizes, wanted


def thinned(sieve: Sieve, table: Any) -> Any:
    names = (engine := engine_of(table)).names()
    require_columns(names, sieve.reads(names))
    weight = sieve.roles.weight
    alike = [name for name in names if name != weight and str(name).lower() == weight.lower()]
    if alike and engine.ignores_case:
        raise ValueError(
            f"This engine cannot tell the table's column {alike[0]!r} from the new {weight!r}. Set "
            f"weight={alike[0]!r} to multiply that column, or give weight another name."
        )
    return engine.thinned(sieve)
