"""Warnings that point at the caller's line, however deep they are raised."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from gpuimb.exceptions import ResamplingWarning

_PASSED_OVER = "gpuimb", "contextlib"
_held: ContextVar[dict[object, list[str]] | None] = ContextVar("gpuimb_warnings", default=None)


def warn(message: str) -> None:
    frame, level = sys._getframe(1), 2
    if (held := _held.get()) is not None:
        held.setdefault((frame.f_code, frame.f_lineno), []).append(message)
        return
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _PASSED_OVER:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ResamplingWarning, stacklevel=level)


@contextmanager
def once_for_all(what: str = "classes") -> Iterator[None]:
    """Of the warnings that one line gives inside the block, give the first and count the rest."""
    held: dict[object, list[str]] = {}
    token = _held.set(held)
    try:
        yield
    finally:
        _held.reset(token)
    for first, *rest in held.values():
        warn(first + f" The same goes for {len(rest):,} more {what}." * bool(rest))
