"""Keeps heavy tests apart, as far as they can still end in time.

They often start processes or fill the GPU. Many at once slow one another until time limits of their
own run out, and the longer times that are then recorded would crowd the next run more.
"""

import heapq
import math
from collections.abc import Sequence
from itertools import product

#: Seconds, with a warm cache.
HEAVY = 2.0
#: They should be over once this share of the run has passed.
_DONE_BY = 0.95
#: Seconds between their starts, the best first, so that their processes make contexts in turn.
_GAPS = (1.0, 0.75, 0.5)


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
        to_fill_it = other_work / workers / max(1, len(self._longest_first) - 1)
        gaps = dict.fromkeys(min(gap, to_fill_it) for gap in _GAPS)
        # Fewer cannot end in time, and trying each count is slow with many tests.
        fewest = int(sum(self._longest_first) / self._deadline) if self._deadline else 0
        counts = range(max(1, fewest), workers + 1)
        # Fewer at once matters more than a wider gap, and starting together is the last resort.
        plans = [*product(counts, gaps), *product(counts, [0.0])]
        in_time = (plan for plan in plans if self._end_in_time(*plan))
        self._at_once, self._gap = next(in_time, (workers, 0.0))
        self._workers = workers
        self._work_since_a_start = math.inf

    def _end_in_time(self, at_once: int, gap: float) -> bool:
        ends, start = [0.0] * at_once, -math.inf
        for seconds in self._longest_first:
            start = max(ends[0], start + gap)
            heapq.heapreplace(ends, start + seconds)
        return round(max(ends) - self._deadline, 6) <= 0

    def admits_one(self, running: int) -> bool:
        has_waited = self._work_since_a_start >= self._gap * (self._workers - running)
        return running < self._at_once and has_waited

    def note_start(self) -> None:
        self._work_since_a_start = 0.0

    def note_other_work(self, seconds: float) -> None:
        self._work_since_a_start += seconds
