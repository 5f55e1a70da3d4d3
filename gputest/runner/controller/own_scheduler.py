"""Lets a scheduler that a suite has written for xdist hand the tests out.

It deals with seats, which look like xdist's nodes and never die. A worker takes one seat's tests in
order. When it leaves, as after a crash, a new one takes its place.
"""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import pytest

from gputest.private import xdist_names
from gputest.records.events import SelectedTest
from gputest.records.model import Result
from gputest.runner.controller.placement import Demand, Placement
from gputest.runner.controller.scheduling.units import Unit


class _Seat:
    def __init__(self, name: str, count: int, on_tests: Callable[["_Seat", Any], None]) -> None:
        self.gateway = SimpleNamespace(id=name)
        self.workerinput = {"workerid": name, "workercount": count}
        self.workerinfo = {"id": name}
        self.shutting_down = False
        self.queue: deque[int] = deque()
        self.to_steal: list[Sequence[int]] = []
        self.worker: str | None = None
        self._on_tests = on_tests

    def send_runtest_some(self, indices: Sequence[int]) -> None:
        self._on_tests(self, indices)

    def send_runtest_all(self) -> None:
        self._on_tests(self, None)

    def send_steal(self, indices: Sequence[int]) -> None:
        self.to_steal.append(indices)

    def shutdown(self) -> None:
        self.shutting_down = True


class OwnScheduler:
    def __init__(self, theirs: Any, tests: Sequence[SelectedTest], placement: Placement) -> None:
        self._theirs, self._tests, self._placement = theirs, tests, placement
        self._index = {test.id: at for at, test in enumerate(tests)}
        self._seat_of: dict[int, _Seat] = {}
        #: Tests that are to run again, which takes a new process.
        self._retries: dict[int, Demand] = {}
        self._begun: set[int] = set()
        count = placement.workers
        self._seats = [_Seat(f"gw{at}", count, self._assign) for at in range(count)]
        groups = [next(iter(_group_marks(test)), None) for test in tests]
        for seat in self._seats:
            theirs.add_node(seat)
        for seat in self._seats:
            xdist_names.add_collection(theirs, seat, list(self._index), groups)
        theirs.schedule()
        self._answer_thefts()

    def _assign(self, seat: _Seat, indices: Iterable[int] | None) -> None:
        for at in range(len(self._tests)) if indices is None else indices:
            if at in self._seat_of:
                raise pytest.UsageError(
                    f"The scheduler from pytest_xdist_make_scheduler runs {self._tests[at].id} "
                    "twice, and gputest gives each test one result. Use plain pytest for that."
                )
            self._seat_of[at] = seat
            seat.queue.append(at)

    def _answer_thefts(self) -> None:
        while seat := next((each for each in self._seats if each.to_steal), None):
            wanted = set(seat.to_steal.pop()) - self._begun
            stolen = [at for at in seat.queue if at in wanted]
            seat.queue = deque(at for at in seat.queue if at not in wanted)
            for at in stolen:
                del self._seat_of[at]
            self._theirs.remove_pending_tests_from_node(seat, stolen)

    @property
    def has_work(self) -> bool:
        return len(self._seat_of) < len(self._tests) or any(each.queue for each in self._seats)

    def take(
        self, worker: str, may_run: Callable[[Demand], bool], new: bool = False
    ) -> Unit | None:
        seats = [each for each in self._seats if each.worker == worker]
        if not seats:
            seats = [each for each in self._seats if each.worker is None]
            seats = seats if new else [each for each in seats if each.gateway.id == worker]
        for seat in seats:
            if not seat.queue or ((at := seat.queue[0]) in self._retries and not new):
                continue
            demand = self._retries.get(at) or self._placement.demand_of(self._tests[at].needs)
            if may_run(demand := demand or self._placement.anywhere):
                seat.worker = worker
                self._begun.add(seat.queue.popleft())
                return Unit((self._tests[at].id,), demand)
        return None

    def note(self, result: Result) -> None:
        at = self._index[result.nodeid]
        self._theirs.mark_test_complete(self._seat_of[at], at, result.duration)
        self._answer_thefts()

    def give_back(self, worker: str, unit: Unit) -> None:
        for at in (self._index[nodeid] for nodeid in reversed(unit.tests)):
            queue = self._seat_of[at].queue
            queue.insert(bool(queue) and queue[0] in self._retries, at)

    def add_for_new_worker(self, unit: Unit) -> None:
        for at in (self._index[nodeid] for nodeid in reversed(unit.tests)):
            self._retries[at] = unit.demand
            self._seat_of[at].queue.appendleft(at)

    def add_for_any_worker(self, unit: Unit) -> None:
        self.add_for_new_worker(unit)  # Its seat is the suite's choice, and is about to be empty.

    def forget(self, worker: str) -> None:
        for seat in self._seats:
            seat.worker = None if seat.worker == worker else seat.worker


def _group_marks(test: SelectedTest) -> list[str]:
    return [name.removeprefix("group ") for name in test.groups if name.startswith("group ")]
