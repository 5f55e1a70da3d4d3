"""The units of one demand, in stretches of neighbours that each go through one worker."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gputest.execution.scheduling.expectations import Expectations
from gputest.execution.scheduling.units import Unit
from gputest.records.timings import LONG

#: Long tests should be over once this share of the run has passed.
_LONG_DONE_BY = 0.8


@dataclass(eq=False)
class _Stretch:
    units: deque[Unit]
    #: The one file that it holds, if it was set apart for what that costs a worker to enter.
    file: str | None = None
    #: For a long one: how many seconds of ordinary work go before it.
    due: float = 0.0


class Stretches:
    def __init__(self, expectations: Expectations, workers: int) -> None:
        self._expect = expectations
        self._workers = workers
        #: What goes before any other stretch, from the end: at once, and when it is due.
        self._urgent: list[_Stretch] = []
        self._long: list[_Stretch] = []
        self._ordinary_work_begun = 0.0
        self._unowned: list[_Stretch] = []
        #: By worker: the urgent or long stretch that it is in, and the one that it then returns to.
        self._detours: dict[str, _Stretch] = {}
        self._owned: dict[str, _Stretch] = {}

    def fill(self, units: Sequence[Unit]) -> None:
        """Long units go early, and so does each file that costs a worker much to enter."""
        long: dict[_Stretch, float] = {}
        costly: dict[str, list[Unit]] = defaultdict(list)
        ordinary: list[Unit] = []
        for unit in units:
            seconds = self._expect.recorded(unit.tests)
            entry_cost = self._expect.entry_cost(unit.file)
            if seconds >= max(LONG, entry_cost):
                long[_Stretch(deque([unit]))] = entry_cost + seconds
            else:
                (costly[unit.file] if entry_cost else ordinary).append(unit)
        for file, together in costly.items():
            stretch = _Stretch(deque(together), file)
            long[stretch] = self._expect.entry_cost(file) + self._seconds(stretch)
        self._unowned = [_Stretch(deque(ordinary))] if ordinary else []
        self._stagger(long, sum(map(self._expect.recorded_pace, ordinary)))

    def _stagger(self, long: dict[_Stretch, float], ordinary_work: float) -> None:
        """Long tests often start processes, which take far longer when they all start at once."""
        run = (sum(long.values()) + ordinary_work) / self._workers
        self._long = sorted(long, key=long.__getitem__)
        for place, stretch in enumerate(reversed(self._long)):
            leeway = max(0.0, _LONG_DONE_BY - long[stretch] / run)
            stretch.due = ordinary_work * leeway * place / len(long)

    def __bool__(self) -> bool:
        waiting = self._urgent or self._long or self._unowned
        return bool(waiting) or any(each.units for each in self._begun())

    def _begun(self) -> list[_Stretch]:
        return [*self._detours.values(), *self._owned.values()]

    def _all(self) -> list[_Stretch]:
        return [*self._urgent, *self._long, *self._begun(), *self._unowned]

    def _seconds(self, stretch: _Stretch) -> float:
        return sum(map(self._expect.of, stretch.units))

    def take(self, worker: str) -> Unit | None:
        """None if what is left is done sooner without this worker."""
        if (detour := self._detours.get(worker)) and detour.units:
            return detour.units.popleft()
        is_due = self._long and self._long[-1].due <= self._ordinary_work_begun
        if not (self._urgent or is_due) and (unit := self._take_ordinary(worker)):
            self._ordinary_work_begun += self._expect.recorded_pace(unit)
            return unit
        if not (waiting := self._urgent or self._long):
            return None
        detour = self._detours[worker] = waiting.pop()
        return detour.units.popleft()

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

    def bring_forward(self, chosen: Callable[[Unit], bool]) -> None:
        """Each for itself, so that all workers share them."""
        units = self._take_out(chosen)
        self._urgent += [_Stretch(deque([unit])) for unit in reversed(units)]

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
        self._urgent = [each for each in self._urgent if each.units]
        self._long = [each for each in self._long if each.units]
        self._unowned = [each for each in self._unowned if each.units]
        return taken

    def give_back(self, worker: str, unit: Unit) -> None:
        self._detours.setdefault(worker, _Stretch(deque())).units.appendleft(unit)

    def forget(self, worker: str) -> None:
        """Leaves a worker's stretches to whoever comes next."""
        for held, waiting in ((self._owned, self._unowned), (self._detours, self._urgent)):
            if (stretch := held.pop(worker, None)) and stretch.units:
                waiting.append(stretch)
