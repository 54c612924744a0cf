"""Rules for parameter values, each able to say what it wants."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from gpuimb._core.types import Estimator
from gpuimb.exceptions import InvalidParameterError


class Rule(NamedTuple):
    wants: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.wants} or {other.wants}",
            lambda value: self.accepts(value) or other.accepts(value),
        )

    def __and__(self, other: "Rule") -> "Rule":
        return Rule(self.wants, lambda value: self.accepts(value) and other.accepts(value))


def integer(low: float = 1, high: float = math.inf) -> Rule:
    return Rule(
        f"an int from {low:,} to {high:,}" if high < math.inf else f"an int of at least {low}",
        lambda value: isinstance(value, Integral) and low <= int(value) <= high,
    )


def number(low: float = -math.inf, high: float = math.inf, *, above: bool = False) -> Rule:
    """A rule for a finite number in a range. `above` excludes `low` itself."""
    return Rule(
        f"a number in {'(' if above else '['}{low}, {high}{']' if high < math.inf else ')'}",
        lambda value: (
            isinstance(value, Real)
            and low <= float(value) <= high
            and math.isfinite(value)
            and not (above and value == low)
        ),
    )


def one_of(*options: str) -> Rule:
    return Rule(
        " or ".join(map(repr, options)), lambda value: isinstance(value, str) and value in options
    )


def instance(*types: type) -> Rule:
    names = " or ".join(f"a {kind.__name__}" for kind in types)
    return Rule(names, lambda value: isinstance(value, types))


def having(*methods: str) -> Rule:
    return Rule(
        f"an object with {' and '.join(methods)}",
        lambda value: (
            not isinstance(value, type)
            and all(callable(getattr(value, name, None)) for name in methods)
        ),
    )


NONE = Rule("None", lambda value: value is None)
BOOLEAN = Rule("True or False", lambda value: isinstance(value, bool | np.bool_))
CALLABLE = Rule("a callable", callable)
SEQUENCE = Rule("a list", lambda value: hasattr(value, "__len__") and not isinstance(value, str))
RANDOM_STATE = integer(0, 2**32 - 1) | instance(np.random.RandomState) | NONE
N_JOBS = Rule("a non-zero int", lambda value: isinstance(value, Integral) and value != 0) | NONE
METRIC = one_of("euclidean", "cosine")
NEIGHBOURS = integer() | having("kneighbors", "kneighbors_graph")


def _brief(value: Any) -> str:
    if len(text := repr(value)) <= 80 and "\n" not in text:
        return text
    shape = f" of shape {value.shape}" if hasattr(value, "shape") else ""
    return f"a long {type(value).__name__}{shape}"


def check_values(owner: str, rules: Mapping[str, Rule], values: Mapping[str, Any]) -> None:
    for name, rule in rules.items():
        if name in values and not rule.accepts(values[name]):
            value = values[name]
            raise InvalidParameterError(
                f"{owner}: {name} must be {rule.wants}, but it is {_brief(value)}."
                + (
                    f" That is a class: call it, as in {value.__name__}()."
                    if isinstance(value, type)
                    else ""
                )
            )


def check_parameters(estimator: Estimator) -> None:
    """Apply the `_rules` of every class that the estimator inherits from."""
    rules: dict[str, Rule] = {}
    for kind in reversed(type(estimator).__mro__):
        rules.update(vars(kind).get("_rules", {}))
    # A subclass written for imbalanced-learn states its own, and they take the place of ours.
    if constraints := getattr(estimator, "_own_constraints", None):
        estimator._validate_params()
        rules = {name: rule for name, rule in rules.items() if name not in constraints}
    check_values(type(estimator).__name__, rules, vars(estimator))
