"""Libraries that a test may need. Without one, only the tests that touch it are skipped."""

import pytest


class Optional:
    def __init__(self, name):
        self._name = name

    def __getattr__(self, attribute):
        if attribute.startswith(("_", "pytest")):  # pytest looks for fixtures and marks
            raise AttributeError(attribute)
        return getattr(pytest.importorskip(self._name), attribute)
