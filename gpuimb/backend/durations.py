"""Roughly how long a call takes on either side, for `backend="auto"` to choose by.

The CPU's figures are fitted to the search's measured rates. The GPU's are estimates:
`benchmarks.gpu_check` prints what this model expects beside what it measures.
"""

from typing import NamedTuple

from cpu_fallback.indexes.choice import TREE_WIDTH

COLD_START = 6.0  # seconds to open a context, compile, and check the device


class Job(NamedTuple):
    n_rows: int
    width: int
    pairs: float


def cpu_seconds(job: Job, n_threads: int) -> float:
    n, width, pairs = job
    n_references = min(max(n, 1), max(pairs**0.5, pairs / 1e5, 1))
    per_query = n_references * (2e-10 + 1.2e-11 * width)
    if width <= TREE_WIDTH:  # the narrower the rows, the more of them the tree skips
        by_tree = (2e-6 + 7e-7 * width) * (n_references / 1e5) ** min(width / 48, 0.7)
        per_query = min(per_query, by_tree)
    return float(pairs / n_references * per_query + 1e-8 * n_references * width) / n_threads


def gpu_seconds(job: Job, *, is_warm: bool) -> float:
    """Roughly how long a workstation's GPU takes for a job whose input is on the host."""
    n, width, pairs = job
    n_copied = min(n, pairs**0.5 * 8)
    copies, search = n_copied * (4 * width + 24) / 5e9, pairs * (width + 16) / 3e13
    return float(0.02 + copies + min(search, cpu_seconds(job, 200)) + COLD_START * (not is_warm))
