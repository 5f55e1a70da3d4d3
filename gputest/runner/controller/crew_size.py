"""How many workers `-n auto` starts: as many as pay for themselves, within what the machine has."""

import itertools
import math
from collections.abc import Mapping

from gputest.history.warm_ups import less_first_costs

#: What each further worker adds to a run's start. CUDA makes contexts one after another.
_SECONDS_PER_WORKER = 0.25
_WITHOUT_HISTORY = 4


def workers_for(seconds: float) -> int:
    """The n that makes seconds / n + n * _SECONDS_PER_WORKER least."""
    return max(1, round(math.sqrt(seconds / _SECONDS_PER_WORKER)))


def first_guess(seconds_before: float | None, test_files: int) -> int:
    if seconds_before is None:
        return max(_WITHOUT_HISTORY, test_files)
    return workers_for(seconds_before)


class Growth:
    """Corrects a guess that was too low, as when the cache has turned out cold."""

    def __init__(self, tests: int, start_up: float) -> None:
        self._tests = tests
        self._start_up = start_up
        self._done = 0
        self._spent = 0.0
        self._warm_workers: set[str | None] = set()

    def note(self, worker: str | None, seconds: float) -> None:
        self._done += 1
        self._spent += self._telling(worker, seconds)
        self._warm_workers.add(worker)

    def _telling(self, worker: str | None, seconds: float) -> float:
        return seconds if worker in self._warm_workers else less_first_costs(seconds)

    def wanted(self, workers: int, under_way: Mapping[str, float]) -> int:
        begun = self._done + len(under_way)
        spent = self._spent + sum(itertools.starmap(self._telling, under_way.items()))
        # Early figures run high, for what each worker does only once.
        if not begun or spent < workers * self._start_up:
            return workers
        left = spent / begun * (self._tests - begun)
        if left / workers <= self._start_up:  # A new worker would come too late.
            return workers
        return max(workers, workers_for(left))
