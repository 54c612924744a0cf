"""One progress bar for a call, which shows only once the call has proved long."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from tqdm.auto import tqdm

_QUIET_SECONDS = 2


class Progress:
    def __init__(self, setting: bool | str) -> None:
        self.who, self._n_steps, self._is_staged = "gpuimb", 0, False
        self._options = (
            {"delay": _QUIET_SECONDS, "disable": None}
            if setting == "auto"
            else {"disable": not setting}
        )

    @cached_property
    def _bar(self) -> Any:
        shape = "{l_bar}{bar}| {elapsed} so far"
        return tqdm(total=1.0, leave=False, miniters=0, bar_format=shape, **self._options)

    @contextmanager
    def stage(self, name: str) -> Iterator[Callable[[float], None]]:
        """One step that is made of many searches, which then start no steps of their own."""
        self.start(name)
        self._is_staged = True
        try:
            yield self._advance
        finally:
            self._is_staged = False

    def start(self, stage: str) -> None:
        if not self._is_staged:
            self._n_steps, self._bar.n = self._n_steps + 1, 0.0
            title = f"{self.who}, step {self._n_steps}: {stage}"
            self._bar.set_description_str(title, refresh=self._options["disable"] is False)
            self._bar.update(0)  # redraws it, but only once the quiet time is over

    def advance(self, share: float) -> None:
        """Add a share, between 0 and 1, of the current step."""
        self._advance(0.0 if self._is_staged else share)

    def _advance(self, share: float) -> None:
        self._bar.update(min(max(share, 0.0), 1.0 - self._bar.n))

    def close(self) -> None:
        if "_bar" in vars(self):
            self._bar.close()
