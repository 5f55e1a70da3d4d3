"""The time that limits are measured in."""

import time

_LONGEST_STEP = 1.0


class WatchClock:
    """Stands still while its reader does, so that a suspended run times nobody out."""

    def __init__(self) -> None:
        self._last = time.monotonic()
        self._now = 0.0

    def __call__(self) -> float:
        real = time.monotonic()
        self._now += min(real - self._last, _LONGEST_STEP)
        self._last = real
        return self._now
