"""How many workers `-n auto` starts: as many as pay for themselves, within what the machine has."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from gputest.history.timings import Timings
from gputest.history.warm_ups import TimedTest, less_first_costs
from gputest.nodeids import file_of
from gputest.plan import Plan

#: What each further worker adds to a run's start. CUDA makes contexts one after another.
_SECONDS_PER_WORKER = 0.25
_WITHOUT_HISTORY = 4


def workers_for(seconds: float) -> int:
    """The n that makes seconds / n + n * _SECONDS_PER_WORKER least."""
    return max(1, round(math.sqrt(seconds / _SECONDS_PER_WORKER)))


def first_guess(plan: Plan, forecast: Callable[[], Iterable[str] | None]) -> int:
    """`forecast` gives the cases that an edit has affected."""
    before = plan.workload_before
    if before is None:
        return max(_WITHOUT_HISTORY, plan.test_files)
    guess = workers_for(before.seconds)
    # The forecast takes time, and lacks the cases that this command has never run.
    meets_new_cases = before.rotates or plan.workloads[0] not in plan.timings.runs
    if not plan.only_changed or plan.stands_by or meets_new_cases or guess <= _WITHOUT_HISTORY:
        return guess
    if (affected := forecast()) is None:
        return guess
    # It only lowers the guess, since it has cases that this command leaves out.
    return min(guess, workers_for(sum(_after_an_edit(plan.timings, each) for each in affected)))


def _after_an_edit(timings: Timings, nodeid: str) -> float:
    own = timings.tests.get(nodeid) or timings.paces.get(file_of(nodeid), 0.0)
    return own + timings.compiles.get(nodeid, 0.0)


class Growth:
    """Corrects a guess that was too low, as when the cache has turned out cold."""

    def __init__(self, nodeids: Iterable[str], start_up: float) -> None:
        self._start_up = start_up
        self._tests = Counter(map(file_of, nodeids))
        self._done = Counter[str]()
        self._spent: dict[str, float] = defaultdict(float)
        self._warm_workers: set[str | None] = set()

    def note(self, test: TimedTest) -> None:
        self._done[file_of(test.nodeid)] += 1
        self._spent[file_of(test.nodeid)] += self._telling(test)
        self._warm_workers.add(test.worker)

    def _telling(self, test: TimedTest) -> float:
        return test.seconds if test.worker in self._warm_workers else less_first_costs(test.seconds)

    def wanted(self, workers: int, under_way: Iterable[TimedTest]) -> int:
        begun, spent = self._done.copy(), defaultdict(float, self._spent)
        for test in under_way:
            begun[file_of(test.nodeid)] += 1
            spent[file_of(test.nodeid)] += self._telling(test)
        total = sum(spent.values())
        # Early figures run high, for what each worker does only once.
        if not begun or total < workers * self._start_up:
            return workers
        # File by file, or many quick tests would hide a few slow ones.
        usual = total / begun.total()
        left = sum(
            count * (spent[file] / begun[file] if begun[file] else usual)
            for file, count in (self._tests - begun).items()
        )
        if left / workers <= self._start_up:  # A new worker would come too late.
            return workers
        return max(workers, workers_for(left))
