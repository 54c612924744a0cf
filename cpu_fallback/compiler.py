"""Whether a job repays waiting for compiled code, and where that code is kept.

Nothing here imports Numba, which alone takes longer than many jobs.
"""

import hashlib
import os
import sys
from collections import defaultdict
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

# In seconds that plain NumPy would take. Compiling takes longer than its figure, but is done once.
_REPAYS_CALLING, _REPAYS_LOADING, _REPAYS_COMPILING = 2e-4, 0.2, 1.5
_MANY_JOBS_REPAY_COMPILING = 10.0

_loaded: set[str] = set()
_spent: dict[str, float] = defaultdict(float)


@cache
def cache_folder() -> Path | None:
    """Named after all the source, since Numba misses a change to a helper in another file."""
    package = Path(__file__).parent
    digest = hashlib.sha256(f"{sys.version} {version('numba')}".encode())
    for path in sorted([*package.glob("jit_*.py"), package / "question.py", package / "space.py"]):
        digest.update(path.read_bytes())
    at_home = os.path.expanduser(os.environ.get("XDG_CACHE_HOME", "~/.cache"))
    for root in os.environ.get("NUMBA_CACHE_DIR"), package / "__pycache__", at_home:
        if root and not str(root).startswith("~"):
            folder = Path(root) / f"gpuimb-{digest.hexdigest()[:16]}"
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                if os.access(folder, os.W_OK):
                    return folder
    return None


def pays(kernels: str, seconds: float, call_seconds: float = 0.0) -> bool:
    """Whether to use these kernels for a step that would take plain NumPy so many seconds.

    `call_seconds` is the same for the whole call that the step is part of.
    """
    if kernels in _loaded:
        return seconds > _REPAYS_CALLING
    _spent[kernels] += seconds
    ahead = max(seconds, call_seconds)
    if max(ahead, _spent[kernels]) < _REPAYS_LOADING:
        return False
    mark = None if (folder := cache_folder()) is None else folder / kernels
    if mark is None or not mark.exists():
        if ahead < _REPAYS_COMPILING and _spent[kernels] < _MANY_JOBS_REPAY_COMPILING:
            return False
        if mark is not None:
            with suppress(OSError):
                mark.touch()
    _loaded.add(kernels)
    return True
