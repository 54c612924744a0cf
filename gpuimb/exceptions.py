"""The errors and warnings that are gpuimb's own."""

__all__ = ["BackendError", "InvalidParameterError", "ResamplingWarning"]


class InvalidParameterError(ValueError, TypeError):
    """A parameter has the wrong type or is out of range."""


class BackendError(RuntimeError):
    """The back end or engine that was asked for cannot run here."""


class ResamplingWarning(UserWarning):
    """The output is valid but may not be what was meant: a missed target, or a lost class."""
