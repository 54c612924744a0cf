"""A run of a quantity's values. Stored samplers name this module, so the class stays here."""

from typing import NamedTuple


class Run(NamedTuple):
    """The rows whose targets lie from `low` to `high`, which are all rare or all common."""

    low: float
    high: float
    is_rare: bool
    size: int
