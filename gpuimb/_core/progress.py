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
        self._stage = ""
        self._done = 0.0

    def start(self, stage: str) -> None:
        self._stage, self._done = stage, 0.0
        if self._bar is not None:
            self._bar.set_description_str(stage, refresh=False)
            self._bar.reset()

    def advance(self, share: float) -> None:
        """Add a share, between 0 and 1, of the current stage."""
        self._done = min(self._done + share, 1.0)
        if self._bar is not None:
            self._bar.update(int(1000 * self._done) - self._bar.n)
        elif self._wanted and time.monotonic() >= self._opens_at:
            from tqdm.auto import tqdm

            self._bar = tqdm(
                desc=self._stage,
                total=1000,
                initial=int(1000 * self._done),
                leave=False,
                bar_format="gpuimb {l_bar}{bar}| {remaining} left",
            )

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
