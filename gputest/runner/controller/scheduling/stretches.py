"""The units of one demand, in stretches of neighbours that each go through one worker."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gputest.history.timings import LONG
from gputest.runner.controller.scheduling.expectations import Expectations
from gputest.runner.controller.scheduling.units import Unit

#: Seconds, with a warm cache. Such tests often start processes, and many at once slow one another
#: in the driver until time limits of their own run out.
_HEAVY = 2.0
_WORKERS_PER_HEAVY_TEST = 4


@dataclass(eq=False)
class _Stretch:
    units: deque[Unit]
    #: The one file that it holds, if it was set apart for what that costs a worker to enter.
    file: str | None = None
    #: What it took before, if it goes early for that.
    recorded: float = 0.0
    is_heavy: bool = False


class Stretches:
    def __init__(self, expectations: Expectations, workers: int) -> None:
        self._expect = expectations
        self._workers = workers
        #: What goes before any other stretch, each from its end.
        self._urgent: list[_Stretch] = []
        self._long: list[_Stretch] = []
        self._heavy: list[_Stretch] = []
        self._unowned: list[_Stretch] = []
        #: By worker: the early stretch that it is in, and the one that it then returns to.
        self._detours: dict[str, _Stretch] = {}
        self._owned: dict[str, _Stretch] = {}
        #: What is not heavy and has not been handed out, as it was expected at the start.
        self._light: dict[Unit, float] = {}
        self._light_seconds = 0.0

    def fill(self, units: Sequence[Unit]) -> None:
        """Long units go early, and so does each file that costs a worker much to enter."""
        early: list[_Stretch] = []
        costly: dict[str, list[Unit]] = defaultdict(list)
        ordinary: list[Unit] = []
        for unit in units:
            seconds = self._expect.recorded(unit.tests)
            entry_cost = self._expect.entry_cost(unit.file)
            if seconds >= max(LONG, entry_cost):
                is_heavy = self._expect.recorded_when_warm(unit.tests) >= _HEAVY
                early.append(_Stretch(deque([unit]), None, entry_cost + seconds, is_heavy))
            else:
                (costly[unit.file] if entry_cost else ordinary).append(unit)
        for file, together in costly.items():
            entry_cost = self._expect.entry_cost(file)
            seconds = entry_cost + sum(map(self._expect.of, together))
            early.append(_Stretch(deque(together), file, seconds, entry_cost >= _HEAVY))
        for stretch in sorted(early, key=lambda each: each.recorded):
            (self._heavy if stretch.is_heavy else self._long).append(stretch)
        self._unowned = [_Stretch(deque(ordinary))] if ordinary else []
        light = (unit for each in self._long + self._unowned for unit in each.units)
        self._light = {unit: self._expect.of(unit) for unit in light}
        self._light_seconds = sum(self._light.values())

    def __bool__(self) -> bool:
        waiting = self._urgent or self._long or self._heavy or self._unowned
        return bool(waiting) or any(each.units for each in self._begun())

    def _begun(self) -> list[_Stretch]:
        return [*self._detours.values(), *self._owned.values()]

    def _all(self) -> list[_Stretch]:
        return [*self._urgent, *self._long, *self._heavy, *self._begun(), *self._unowned]

    def _seconds(self, stretch: _Stretch) -> float:
        return sum(map(self._expect.of, stretch.units))

    def take(self, worker: str) -> Unit | None:
        """None if what is left is done sooner without this worker."""
        if unit := self._next_for(worker):
            self._light_seconds -= self._light.pop(unit, 0.0)
        return unit

    def _next_for(self, worker: str) -> Unit | None:
        if (detour := self._detours.get(worker)) and detour.units:
            return detour.units.popleft()
        self._detours.pop(worker, None)
        ready = [self._long, self._heavy] if self._has_room_for_heavy() else [self._long]
        longest = max(filter(None, ready), key=lambda each: each[-1].recorded, default=None)
        if not (self._urgent or longest) and (unit := self._take_ordinary(worker)):
            return unit
        if not (waiting := self._urgent or longest or self._heavy):
            return None
        detour = self._detours[worker] = waiting.pop()
        return detour.units.popleft()

    def _has_room_for_heavy(self) -> bool:
        """The cap gives way to their share of what is left, or they would all run at the end."""
        if not self._heavy:
            return False
        begun = [each for each in self._detours.values() if each.is_heavy]
        seconds = sum(each.recorded for each in begun + self._heavy)
        share = seconds / (seconds + self._light_seconds)
        cap = self._workers // _WORKERS_PER_HEAVY_TEST
        return len(begun) < max(cap, math.ceil(share * self._workers))

    def _take_ordinary(self, worker: str) -> Unit | None:
        own = self._owned.get(worker)
        if not (own and own.units):
            own = self._unowned.pop() if self._unowned else self._split_off()
            if own is None:
                return None
            (self._detours if own.file else self._owned)[worker] = own
        return own.units.popleft()

    def _split_off(self) -> _Stretch | None:
        """The far half of the stretch that would end last."""
        seconds = {each: self._seconds(each) for each in self._begun() if each.units}
        # A costly stretch that will be over before the others is best left alone.
        rest_of_run = sum(seconds.values()) / self._workers
        for stretch in sorted(seconds, key=seconds.__getitem__, reverse=True):
            cost = self._expect.entry_cost(stretch.file) if stretch.file else 0.0
            if cost and seconds[stretch] <= cost + max(cost / 2, rest_of_run):
                continue
            part, share = deque([stretch.units.pop()]), (seconds[stretch] - cost) / 2
            share -= self._expect.of(part[0])
            while stretch.units and (share := share - self._expect.of(stretch.units[-1])) >= 0:
                part.appendleft(stretch.units.pop())
            return _Stretch(part, stretch.file)
        return None

    def set_apart(self, file: str, chosen: Callable[[Unit], bool]) -> None:
        """Brings these units of one file forward, as one stretch."""
        if all(stretch.file != file for stretch in self._all()):
            units = self._take_out(lambda unit: unit.file == file and chosen(unit))
            self._urgent += [_Stretch(deque(units), file)] if units else []

    def _take_out(self, chosen: Callable[[Unit], bool]) -> list[Unit]:
        taken = []
        for stretch in self._all():
            if found := list(filter(chosen, stretch.units)):
                taken += found
                stretch.units = deque(unit for unit in stretch.units if not chosen(unit))
        for waiting in (self._urgent, self._long, self._heavy, self._unowned):
            waiting[:] = [each for each in waiting if each.units]
        return taken

    def give_back(self, worker: str, unit: Unit) -> None:
        self._detours.setdefault(worker, _Stretch(deque())).units.appendleft(unit)

    def forget(self, worker: str) -> None:
        """Leaves a worker's stretches to whoever comes next."""
        for held, waiting in ((self._owned, self._unowned), (self._detours, self._urgent)):
            if (stretch := held.pop(worker, None)) and stretch.units:
                waiting.append(stretch)
