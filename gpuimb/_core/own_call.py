"""Mark the functions that gpuimb puts into another library's lazy query."""

from functools import partial
from typing import Any


class OwnCall(partial[Any]):
    """Its rows come in a fixed order, since whatever it reads is checked against a first read."""
