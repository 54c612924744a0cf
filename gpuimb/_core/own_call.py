"""Mark the functions that gpuimb puts into another library's lazy query."""

from functools import partial
from typing import Any


class OwnCall(partial[Any]):
    """Marks a Dask task as gpuimb's own. Its rows keep their order, since its reads are checked."""
