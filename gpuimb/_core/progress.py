"""One progress bar per call, opened only once the call has proved long."""

import sys
import time
from typing import Any

_QUIET_SECONDS = 2.0


class Progress:
    def __init__(self, setting: bool | str) -> None:
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._wanted = watched if setting == "auto" else bool(setting)
        self._opens_at = time.monotonic() + (_QUIET_SECONDS if setting == "auto" else 0.0)
        self._bar: Any = None
        self.who, self._title, self._n_steps, self._done = "gpuimb", "", 0, 0.0

    def start(self, stage: str) -> None:
        self._n_steps += 1
        self._title, self._done = f"{self.who}, step {self._n_steps}: {stage}", 0.0
        if self._bar is not None:
            self._bar.set_description_str(self._title, refresh=False)
            self._bar.reset()

    def advance(self, share: float) -> None:
        """Add a share, between 0 and 1, of the current step."""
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
