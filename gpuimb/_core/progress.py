"""One progress bar per call, opened only once the call has proved long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_QUIET_SECONDS = 2.0


class Progress:
    def __init__(self, setting: bool | str) -> None:
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._wanted = watched if setting == "auto" else bool(setting)
        self._opens_at = time.monotonic() + (_QUIET_SECONDS if setting == "auto" else 0.0)
        self._bar: Any = None
        self._is_staged = False
        self.who, self._title, self._n_steps, self._done = "gpuimb", "", 0, 0.0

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
        if self._is_staged:
            return
        self._n_steps += 1
        self._title, self._done = f"{self.who}, step {self._n_steps}: {stage}", 0.0
        if self._bar is not None:
            self._bar.set_description_str(self._title, refresh=False)
            self._bar.reset()

    def advance(self, share: float) -> None:
        """Add a share, between 0 and 1, of the current step."""
        self._advance(0.0 if self._is_staged else share)

    def _advance(self, share: float) -> None:
        self._done = min(self._done + max(share, 0.0), 1.0)
        if self._bar is None and self._wanted and time.monotonic() >= self._opens_at:
            from tqdm.auto import tqdm

            self._bar = tqdm(
                desc=self._title,
                total=1000,
                initial=int(1000 * self._done),
                leave=False,
                bar_format="{l_bar}{bar}| {elapsed} so far",
            )
        elif self._bar is not None:
            self._bar.update(int(1000 * self._done) - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
