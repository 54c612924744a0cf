"""From `sampling_strategy` and the class sizes to a number for each targeted class."""

import math
from collections import OrderedDict
from collections.abc import Callable, Mapping
from fractions import Fraction
from numbers import Real
from typing import Any

from gpuimb._core.text import plain_label
from gpuimb._core.warn import warn

OVER, UNDER, CLEAN = "over-sampling", "under-sampling", "clean-sampling"
UNTARGETED = "ensemble", "bypass"
NAMES = "auto", "all", "minority", "majority", "not minority", "not majority"


def _named(name: str, sizes: dict[Any, int], kind: str) -> list[Any]:
    smallest, largest = min(sizes, key=sizes.__getitem__), max(sizes, key=sizes.__getitem__)
    if name == "auto":
        name = "not majority" if kind == OVER else "not minority"
    pointless = "majority" if kind == OVER else "minority"
    if name not in NAMES or name == pointless:
        usable = [option for option in NAMES if option != pointless]
        raise ValueError(f"sampling_strategy={name!r} has no meaning for {kind}. Use {usable}.")
    chosen = {"minority": [smallest], "majority": [largest]}.get(name)
    left_out = {"not minority": [smallest], "not majority": [largest]}.get(name, [])
    return chosen or [label for label in sizes if label not in left_out]


def _within_ratio(ratio: float, sizes: dict[Any, int], kind: str) -> dict[Any, int]:
    """The new sizes of those classes, among several, that lie outside the ratio."""
    share = Fraction(str(ratio)).limit_denominator(10**9)  # 0.07 of 100 is 7, and not a hair over
    if kind == OVER:
        least = math.ceil(max(sizes.values()) * share)
        return {label: least for label, size in sizes.items() if size < least}
    smallest = min(sizes.values())
    return {label: smallest // share for label, size in sizes.items() if size * share > smallest}


def _from_ratio(ratio: float, sizes: dict[Any, int], kind: str) -> dict[Any, int]:
    if not 0 < ratio <= 1:
        raise ValueError(f"sampling_strategy={ratio} is not a ratio in (0, 1]. Use one that is.")
    if kind == CLEAN:
        raise ValueError(
            f"sampling_strategy={ratio} is a ratio, which needs a sampler that sets the classes' "
            f"sizes. This is {kind}: give a list of classes."
        )
    if len(sizes) > 2:
        return _within_ratio(ratio, sizes, kind)
    (label,) = _named("auto", sizes, kind)
    small, large = sorted(sizes.values())
    # Truncation, and its rounding, are imbalanced-learn's.
    if kind == OVER:
        return {label: small + int(large * ratio - small)}
    return {label: int(small / ratio)}


def _check_present(labels: Any, sizes: dict[Any, int]) -> None:
    if absent := [plain_label(label) for label in labels if label not in sizes]:
        raise ValueError(
            f"sampling_strategy names {absent}, which y does not hold. Its classes are "
            f"{[plain_label(label) for label in sizes]}."
        )


def _from_sizes(
    wanted: Mapping[Any, Any], sizes: dict[Any, int], kind: str, lenient: bool, ratio: Any
) -> dict[Any, int]:
    _check_present(wanted, sizes)
    targets = {}
    for label, size in sizes.items():
        if label not in wanted:
            continue
        target, name = wanted[label], repr(plain_label(label))
        if isinstance(target, Real) and not target < 2**63 and target == target:
            raise ValueError(
                f"sampling_strategy asks for {target!r} rows of class {name}. The limit is "
                "2**63 - 1: ask for fewer."
            )
        if not isinstance(target, Real) or not float(target) >= 0 or target % 1:
            raise ValueError(
                f"sampling_strategy asks for {target!r} rows of class {name}. Give a whole "
                "number that is not negative."
            )
        target = int(wanted[label])
        asked = f"asks for {target:,} rows of class {name}, which has {size:,}"
        if kind == OVER and target < size and lenient:
            warn(f"sampling_strategy {asked} already, so ensure_counts leaves it alone.")
            target = size
        elif target < size if kind == OVER else target > size:
            verb, bound = ("removes", "at least") if kind == OVER else ("adds", "at most")
            fix = f"Ask for {bound} {size:,}"
            if ratio is not None:
                fix = f"Raise the ratio above {min(sizes.values()) / max(sizes.values()):.4g}"
            raise ValueError(f"sampling_strategy {asked}, and {kind} never {verb} rows. {fix}.")
        targets[label] = target - size if kind == OVER else target
    return targets


def resolve_strategy(
    strategy: Any,
    sizes: dict[Any, int],
    kind: str,
    call: Callable[[Any], Any],
    *,
    lenient: bool = False,
    overall: dict[Any, int] | None = None,
) -> Any:
    """Rows to add for over-sampling, and rows to keep otherwise, in sorted label order.

    `call` applies a callable strategy to the labels. For one group of the rows, the `overall` sizes
    say which classes are rare, and so which may grow or shrink.
    """
    if len(sizes) < 2:
        raise ValueError(
            f"y has only one class, {plain_label(next(iter(sizes)))!r}, so there is nothing to "
            "balance. Give rows of at least two classes."
        )
    if kind in UNTARGETED:
        return strategy
    if callable(strategy):
        strategy = call(strategy)
    smallest, largest = sizes[min(sizes, key=(overall or sizes).__getitem__)], max(sizes.values())
    if isinstance(strategy, str) or (isinstance(strategy, list) and kind == CLEAN):
        chosen = _named(strategy, overall or sizes, kind) if isinstance(strategy, str) else strategy
        _check_present(chosen, overall or sizes)
        targeted = set(chosen)
        return OrderedDict(
            (label, largest - size if kind == OVER else min(smallest, size))
            for label, size in sizes.items()
            if label in targeted
        )
    if isinstance(strategy, Real):
        wanted = _from_ratio(strategy, sizes, kind)  # type: ignore[arg-type]
        if overall is not None:
            free, bound = set(_named("auto", overall, kind)), max if kind == OVER else min
            wanted = {label: bound(n, sizes[label]) for label, n in wanted.items() if label in free}
        return OrderedDict(_from_sizes(wanted, sizes, kind, lenient, strategy))
    if isinstance(strategy, Mapping) and kind != CLEAN:
        return OrderedDict(_from_sizes(strategy, sizes, kind, lenient, None))
    usable = "a list of classes" if kind == CLEAN else "a ratio or a dict of class sizes"
    raise ValueError(
        f"sampling_strategy cannot be a {type(strategy).__name__} for {kind}. Give a name such as "
        f"'auto', or {usable}."
    )
