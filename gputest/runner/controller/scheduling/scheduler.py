"""Hands out tests by node id. It does no I/O, and knows workers only by name.

Each worker goes through a stretch of neighbouring tests, which share fixtures and kernels. One that
runs out takes the far half of the longest stretch left. Tests that are known to be long go early.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from gputest.history.timings import LONG, Timings
from gputest.nodeids import file_of
from gputest.records.model import Result
from gputest.runner.controller.placement import Demand
from gputest.runner.controller.scheduling.expectations import OMINOUS, Expectations
from gputest.runner.controller.scheduling.stretches import Stretches
from gputest.runner.controller.scheduling.units import Unit


class Scheduler:
    def __init__(
        self, units: Iterable[Unit], timings: Timings, workers: int, first: Collection[str] = ()
    ) -> None:
        self._reorders = workers > 1
        self._expectations = Expectations(timings)
        by_demand: dict[Demand, list[Unit]] = defaultdict(list)
        self._first: list[Unit] = []
        for unit in units:
            is_first = first and any(each in first for each in unit.tests)
            (self._first if is_first else by_demand[unit.demand]).append(unit)
        self._queues: dict[Demand, Stretches] = defaultdict(
            lambda: Stretches(self._expectations, workers)
        )
        # What fewer workers can run goes first, or it would be left for the end.
        for demand in sorted(by_demand, key=lambda each: (len(each.gpus), -each.memory)):
            self._queues[demand].fill(by_demand[demand])
        self._for_new_workers: list[Unit] = []

    @property
    def has_work(self) -> bool:
        return bool(self._for_new_workers or self._first) or any(self._queues.values())

    def take(
        self, worker: str, may_run: Callable[[Demand], bool], new: bool = False
    ) -> Unit | None:
        for urgent in (self._for_new_workers, self._first)[not new :]:
            for unit in urgent:
                if may_run(unit.demand):
                    urgent.remove(unit)
                    return unit
        for demand, queue in self._queues.items():
            if queue and may_run(demand) and (taken := queue.take(worker)):
                return taken
        return None

    def note(self, result: Result) -> None:
        """A worker's slow first test in a file may have paid for something that lasts."""
        if result.was_skipped or not self._reorders:
            return
        entered = self._expectations.note(result)
        is_slow = result.duration >= max(OMINOUS, 2 * self._expectations.recorded([result.nodeid]))
        if entered and is_slow and result.compiling < OMINOUS / 2:
            for queue in self._queues.values():
                queue.set_apart(file_of(result.nodeid), self._is_not_known_long)

    def _is_not_known_long(self, unit: Unit) -> bool:
        return self._expectations.recorded(unit.tests) < LONG

    def give_back(self, worker: str, unit: Unit) -> None:
        self._queues[unit.demand].give_back(worker, unit)

    def add_for_new_worker(self, unit: Unit) -> None:
        self._for_new_workers.append(unit)

    def add_for_any_worker(self, unit: Unit) -> None:
        self._first.append(unit)

    def forget(self, worker: str) -> None:
        for queue in self._queues.values():
            queue.forget(worker)
