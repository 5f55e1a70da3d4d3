"""Gives the crew its scheduler once the tests are known, and fits the crew's size to them."""

from collections.abc import Iterable

from gputest.history.timings import Timings
from gputest.history.warm_ups import TimedTest
from gputest.plan import Plan
from gputest.records import events
from gputest.records.model import Result
from gputest.runner.controller.crew import Crew
from gputest.runner.controller.crew_size import Growth
from gputest.runner.controller.placement import Placement
from gputest.runner.controller.scheduling.pacer import PacedScheduler, Pacer
from gputest.runner.controller.scheduling.scheduler import Scheduler
from gputest.runner.controller.scheduling.units import Source, units_of


class Schedule:
    def __init__(
        self,
        plan: Plan,
        placement: Placement,
        crew: Crew,
        selection: events.TestsSelected,
        start_up: float,
        suites_own: Source | None,
    ) -> None:
        self._placement, self._crew = placement, crew
        self._pacer: Pacer | None = None
        tests = [] if plan.list_only else selection.tests
        if plan.budget is not None or plan.isolate:
            crew.size = placement.workers
        # One worker keeps the order of collection.
        timings = plan.timings if crew.size > 1 else Timings()
        self._scheduler: Source
        if suites_own is not None:
            self._scheduler = suites_own
        elif plan.budget is not None and tests:
            self._pacer = Pacer(plan, plan.budget, selection, placement)
            self._scheduler = PacedScheduler(self._pacer, timings, crew.size)
        else:
            first = plan.open_failures if plan.is_watched else ()
            units = units_of(tests, placement.demand_of)
            self._scheduler = Scheduler(units, timings, crew.size, first)
        crew.scheduler = self._scheduler
        self._growth = Growth((test.id for test in tests), start_up)

    def grow(self, now: float) -> bool:
        """Returns whether the crew is to have more workers."""
        crew, before = self._crew, self._crew.size
        if before >= self._placement.workers:
            return False
        under_way = (
            TimedTest(each.running.began.nodeid, name, now - each.running.since)
            for name, each in crew.live.items()
            if each.running
        )
        crew.size = min(self._growth.wanted(before, under_way), self._placement.workers)
        return crew.size > before

    def note(self, result: Result) -> None:
        self._growth.note(TimedTest(result.nodeid, result.worker, result.duration))
        self._scheduler.note(result)
        if self._pacer is not None:
            self._pacer.note(result)

    def closing_events(self) -> Iterable[events.Event]:
        return self._pacer.closing_events() if self._pacer else ()
