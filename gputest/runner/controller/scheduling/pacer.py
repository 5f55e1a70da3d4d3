"""Fits a run to its budget. The choice is made again as the run shows what tests cost today."""

import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator

from gputest.history.timings import Timings
from gputest.plan import Plan
from gputest.quantities import plural
from gputest.records import events
from gputest.records.model import Result
from gputest.runner.controller.placement import Demand, Placement
from gputest.runner.controller.scheduling.scheduler import Scheduler
from gputest.runner.controller.scheduling.units import Unit, units_of
from gputest.selection.budgets import Budget, Claim, fitting, ranked
from gputest.selection.estimates import OVERHEAD, estimates

#: Kept for Python's start and the shutdown: some seconds and a share of the budget, up to a limit.
_LEAST_RESERVE, _RESERVE, _MAX_RESERVE = 0.4, 0.05, 3.0
#: The share of the budget that may stay unused, rather than have tests run out of order.
_SLACK = 0.04
#: A new test is guessed to take no more than this share of the time, or it might never be tried.
_LONGEST_GUESS = 1 / 3
_CHOICES_PER_RUN = 100
#: Choosing may take one part in this many of the controller's time.
_PAUSE_PER_CHOOSING_TIME = 10


class _Forecast:
    """One kind of cost: the history's figures, scaled by how this run's have compared."""

    def __init__(self, past: dict[str, float], trust: float, longest_guess: float) -> None:
        self._past = past
        self._longest_guess = longest_guess
        self._today: dict[str, float] = {}
        self._expected = self._spent = trust

    def note(self, nodeid: str, seconds: float) -> None:
        self._today[nodeid] = seconds
        if nodeid in self._past:
            self._expected += self._past[nodeid]
            self._spent += seconds

    def of(self, nodeids: Iterable[str]) -> dict[str, float]:
        drift = self._spent / self._expected
        scaled = {nodeid: seconds * drift for nodeid, seconds in self._past.items()}
        return estimates(nodeids, scaled | self._today, self._longest_guess)


class Pacer:
    def __init__(
        self,
        plan: Plan,
        budget: Budget,
        selection: events.TestsSelected,
        placement: Placement,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._budget = budget.seconds
        self._elapsed: Callable[[], float] = lambda: clock() - plan.began
        self._workers = placement.workers
        self._held_by = placement.workers_held_by
        self.units = list(units_of(selection.tests, placement.demand_of))
        past = {test.id: budget.past[test.id] for test in selection.tests if test.id in budget.past}
        own = {name: each.seconds for name, each in past.items() if each.seconds is not None}
        trust, guess = budget.seconds / 100, max(0.0, self._time_left()) * _LONGEST_GUESS
        self._own = _Forecast(own, trust, guess)
        self._compiling = _Forecast({name: past[name].compiling for name in own}, trust, guess)
        claims = ranked((test.id for test in selection.tests), past, selection.sources, plan.seed)
        self._failed = {name for name, claim in claims.items() if claim is Claim.FAILED}
        rank = {nodeid: at for at, nodeid in enumerate(claims)}
        #: What has not been handed out, the most deserving first.
        self._waiting = OrderedDict.fromkeys(
            sorted(self.units, key=lambda unit: min(rank[name] for name in unit.tests))
        )
        self._passed_over: set[Unit] = set()
        self._handed_out: set[str] = set()
        #: When each test that is under way should end.
        self._due: dict[str, float] = {}
        self._finished = 0
        self._skips = {test.id for test in selection.tests if test.skip_reason is not None}
        on_top = (test.id for test in selection.tests if test.named or test.failed_before)
        always = self._skips.union(on_top)
        self._promised = {unit for unit in self._waiting if not always.isdisjoint(unit.tests)}
        self._choose()
        self._promised |= {unit for unit in self._chosen if self._failed & {*unit.tests}}

    def _time_left(self) -> float:
        reserve = min(_LEAST_RESERVE + _RESERVE * self._budget, _MAX_RESERVE)
        return self._budget - reserve - self._elapsed()

    def _choose(self) -> None:
        start, left = self._elapsed(), self._time_left()
        nodeids = [name for unit in self._waiting for name in unit.tests]
        own, compiling = self._own.of(nodeids), self._compiling.of(nodeids)
        seconds = {name: (own[name] + compiling[name]) * (name not in self._skips) for name in own}
        self._costs = {
            unit: sum(seconds[name] + OVERHEAD for name in unit.tests) for unit in self._waiting
        }
        promised = self._promised.intersection(self._waiting)
        room = left * self._workers
        room -= sum(self._costs[unit] * self._held_by(unit.demand) for unit in promised)
        room -= sum(max(0.0, due - start) for due in self._due.values())
        open_ = [u for u in self._waiting if u not in promised and u not in self._passed_over]
        costs = ((self._costs[unit], self._held_by(unit.demand)) for unit in open_)
        fit = fitting(costs, room, longest=left)
        self._chosen = promised.union(open_[at] for at in fit)
        pause = (self._elapsed() - start) * _PAUSE_PER_CHOOSING_TIME
        self._earliest_choice = start + pause
        self._next_choice = start + max(self._budget / _CHOICES_PER_RUN, pause)

    def admits(self, unit: Unit) -> bool:
        if unit.tests[0] in self._handed_out:  # A retry, or what a lost worker held.
            return True
        if self._elapsed() >= self._next_choice:
            self._choose()
        in_time = self._costs[unit] <= self._time_left() + _SLACK * self._budget
        if unit in self._promised or (unit in self._chosen and in_time):
            self._hand_out(unit)
            return True
        self._passed_over.add(unit)
        return False

    def filler(self, may_run: Callable[[Demand], bool]) -> Unit | None:
        """The best of what was passed over, when tests have been quicker than thought."""
        if self._time_left() < _SLACK * self._budget:
            return None
        if self._elapsed() >= self._next_choice:
            self._choose()
        left = self._time_left()
        for unit in self._waiting:
            if unit in self._passed_over and self._costs[unit] <= left and may_run(unit.demand):
                self._hand_out(unit)
                return unit
        return None

    def _hand_out(self, unit: Unit) -> None:
        del self._waiting[unit]
        self._handed_out.update(unit.tests)
        self._due[unit.tests[-1]] = self._elapsed() + self._costs[unit]

    def note(self, result: Result) -> None:
        self._due.pop(result.nodeid, None)
        if result.nodeid not in self._skips and (seconds := result.own_seconds) is not None:
            self._own.note(result.nodeid, seconds)
            self._compiling.note(result.nodeid, result.compiling)
        self._finished += 1
        if self._finished.bit_count() == 1:  # The first results change the forecast most.
            self._next_choice = self._earliest_choice

    def left_out(self) -> list[str]:
        """What is neither handed out nor still meant to be."""
        meant = self._chosen - self._passed_over
        return [
            name
            for unit in self.units
            if unit in self._waiting and unit not in meant
            for name in unit.tests
        ]

    def closing_events(self) -> Iterator[events.Event]:
        left_out = self.left_out()
        yield events.OverBudget(left_out)
        if failed := self._failed.intersection(left_out):
            yield events.Noted(
                f"The budget had no room for {plural(len(failed), 'earlier failure')}, "
                f"such as {min(failed)}."
            )


class PacedScheduler(Scheduler):
    """Goes through the tests in the usual order, and passes over those that are not chosen."""

    def __init__(self, pacer: Pacer, timings: Timings, workers: int) -> None:
        super().__init__(pacer.units, timings, workers)
        self._pacer = pacer

    def take(
        self, worker: str, may_run: Callable[[Demand], bool], new: bool = False
    ) -> Unit | None:
        while unit := super().take(worker, may_run, new):
            if self._pacer.admits(unit):
                return unit
        return None if new else self._pacer.filler(may_run)
