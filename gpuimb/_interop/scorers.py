"""Give scikit-learn's scorers the positive class and other values, with no metadata routing."""

from collections.abc import Mapping
from copy import copy
from functools import partial
from inspect import signature
from typing import Any

from sklearn.metrics import get_scorer

from gpuimb._core.types import Label


def takes(scorer: Any, name: str) -> bool:
    """Whether a scorer, or the function that it was made from, has a parameter that is unset."""
    function, given = getattr(scorer, "_score_func", scorer), getattr(scorer, "_kwargs", {})
    return callable(function) and name in signature(function).parameters and name not in given


def given(scorer: Any, values: Mapping[str, Any]) -> Any:
    """The scorer, with those of the values that it takes bound to it."""
    values = {name: value for name, value in values.items() if takes(scorer, name)}
    if not values or not hasattr(scorer, "_kwargs"):
        return partial(scorer, **values) if values else scorer
    scorer = copy(scorer)
    scorer._kwargs = scorer._kwargs | values
    return scorer


def about_class(scorer: Any, positive: Label) -> Any:
    """A scorer or its name, set to score this class unless it averages over them all."""
    scorer = get_scorer(scorer)
    is_averaged = getattr(scorer, "_kwargs", {}).get("average", "binary") != "binary"
    return given(scorer, {} if positive is None or is_averaged else {"pos_label": positive})
