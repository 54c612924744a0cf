"""Settings that choose where and how work runs. None of them changes which neighbours are found."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any

from gpuimb._core.rules import BOOLEAN, NONE, check_values, integer, number, one_of
from gpuimb.exceptions import InvalidParameterError

__all__ = ["config_context", "get_config", "set_config"]

_RULES = {
    "backend": one_of("auto", "cpu", "cuda"),
    "engine": one_of("auto", "cupy", "cuml"),
    "working_memory": number(0, 2**40, above=True) | NONE,
    "n_threads": integer() | NONE,
    "progress": one_of("auto") | BOOLEAN,
    "keep_index": one_of("auto") | BOOLEAN,
}
_DEFAULTS = {
    "engine": "auto",
    "working_memory": None,
    "n_threads": None,
    "progress": "auto",
    "keep_index": "auto",
}

_process: dict[str, Any] = {}
_local: ContextVar[Mapping[str, Any]] = ContextVar("gpuimb_config", default=MappingProxyType({}))


def _checked(settings: dict[str, Any]) -> dict[str, Any]:
    if unknown := sorted(settings.keys() - _RULES.keys()):
        raise InvalidParameterError(f"No setting is called {unknown[0]!r}. Use {list(_RULES)}.")
    check_values("gpuimb's config", _RULES, settings)
    return settings


def get_config() -> dict[str, Any]:
    """Return the settings in force in this thread.

    >>> sorted(get_config())
    ['backend', 'engine', 'keep_index', 'n_threads', 'progress', 'working_memory']
    """
    backend = os.environ.get("GPUIMB_BACKEND") or "auto"
    settings = {"backend": backend, **_DEFAULTS, **_process, **_local.get()}
    check_values("GPUIMB_BACKEND", {"backend": _RULES["backend"]}, settings)
    return settings


def set_config(**settings: Any) -> None:
    """Change settings for the whole process.

    Parameters
    ----------
    backend : "auto", "cpu" or "cuda"
        "auto" runs device input on its device, and sends host input to a GPU when the job repays
        the copy. The default comes from the environment variable `GPUIMB_BACKEND`.
    engine : "auto", "cupy" or "cuml"
        On a GPU, "auto" takes k-means, the SVM and the forest from cuML where it is installed.
        "cuml" takes neighbour candidates from it too. "cupy" never imports it.
    working_memory : float or None
        MiB of scratch. None means 256 on the host and a quarter of what is free on a GPU.
    n_threads : int or None
        None means every usable core. A sampler's `n_jobs`, when given, overrides it.
    progress : "auto", True or False
        "auto" shows a bar in a terminal or notebook once a call has taken two seconds.
    keep_index : "auto", True or False
        Whether rows that are kept from a pandas or cuDF object keep their index labels. "auto" is
        as in imbalanced-learn: only from `RandomUnderSampler`. True is from every under-sampler.

    >>> set_config(progress="auto")
    """
    _process.update(_checked(settings))
    # Inside a config_context, the newer word wins for the rest of the block.
    _local.set({name: settings.get(name, value) for name, value in _local.get().items()})


@contextmanager
def config_context(**settings: Any) -> Iterator[None]:
    """Change the settings of `set_config` for one block, in this thread only.

    >>> with config_context(n_threads=1):
    ...     get_config()["n_threads"]
    1
    """
    token = _local.set({**_local.get(), **_checked(settings)})
    try:
        yield
    finally:
        _local.reset(token)
