"""Warnings that point at the caller's line, however deep they are raised."""

import sys
import warnings

from gpuimb.exceptions import ResamplingWarning


def warn(message: str) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "gpuimb":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ResamplingWarning, stacklevel=level)
