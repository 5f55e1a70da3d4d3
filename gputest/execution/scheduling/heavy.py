"""Keeps heavy tests apart, as far as they can still end in time.

They often start processes or fill the GPU. The driver makes contexts one after another, so many at
once slow one another until time limits of their own run out.
"""

import heapq
import math
from collections.abc import Sequence

#: Seconds, with a warm cache.
HEAVY = 2.0
#: They should be over once this share of the run has passed.
_DONE_BY = 0.8
#: Seconds between their starts: enough for a context on a busy GPU.
_GAP = 1.0


class HeavyGate:
    """It tells the time by the other work that is handed out."""

    def __init__(
        self, tests: Sequence[float], files: Sequence[float], other_work: float, workers: int
    ) -> None:
        run = (sum(tests) + sum(files) + other_work) / workers
        self._deadline = max([run * _DONE_BY, *tests])
        # A file that is longer still will be shared.
        capped = (min(seconds, self._deadline) for seconds in (*tests, *files))
        self._longest_first = sorted(capped, reverse=True)
        room = ((self._deadline - each) / at for at, each in enumerate(self._longest_first) if at)
        to_fill_it = other_work / workers / max(1, len(self._longest_first) - 1)
        self._gap = min([_GAP, to_fill_it, *room])
        self._at_once = next(filter(self._is_enough, range(1, workers)), workers)
        if not self._is_enough(self._at_once):
            self._gap = 0.0
        self._workers = workers
        self._work_since_a_start = math.inf

    def _is_enough(self, count: int) -> bool:
        ends, start = [0.0] * count, -math.inf
        for seconds in self._longest_first:
            start = max(ends[0], start + self._gap)
            heapq.heapreplace(ends, start + seconds)
        return round(max(ends) - self._deadline, 6) <= 0

    def admits_one(self, running: int) -> bool:
        has_waited = self._work_since_a_start >= self._gap * (self._workers - running)
        return running < self._at_once and has_waited

    def note_start(self) -> None:
        self._work_since_a_start = 0.0

    def note_other_work(self, seconds: float) -> None:
        self._work_since_a_start += seconds
