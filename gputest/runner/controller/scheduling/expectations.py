"""What tests are likely to take: by the history, and then by the results of this run."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from gputest.history.timings import LONG, Timings
from gputest.nodeids import file_of
from gputest.records.model import Result
from gputest.runner.controller.scheduling.units import Unit

#: Seconds. A compile, or a first test in a file, that takes this long could hold up the run.
OMINOUS = 2.0
_FIRST_GUESS = 0.05


@dataclass
class _Mean:
    total: float = 0.0
    count: int = 0

    def add(self, seconds: float) -> None:
        self.total += seconds
        self.count += 1

    def otherwise(self, guess: float) -> float:
        return self.total / self.count if self.count else guess


class Expectations:
    def __init__(self, timings: Timings) -> None:
        self._timings = timings
        self._by_file: dict[str, _Mean] = defaultdict(_Mean)
        self._overall = _Mean()
        self._file_of_worker: dict[str | None, str] = {}
        #: By file: the tests with which workers came to it from another.
        self._openings: dict[str, list[float]] = defaultdict(list)

    def note(self, result: Result) -> bool:
        """Returns whether it was its worker's first in the file, and so may have paid to enter."""
        file, before = file_of(result.nodeid), self._file_of_worker.get(result.worker)
        self._file_of_worker[result.worker] = file
        if file == before:
            self._by_file[file].add(result.duration)
            self._overall.add(result.duration)
        elif before is not None:
            self._openings[file].append(result.duration - result.compiling)
        return file != before

    def entry_cost(self, file: str) -> float:
        """What each worker that comes to this file pays again, if that is worth avoiding."""
        seconds = self._timings.fixtures.get(file, 0.0) + self._timings.warm_ups.get(file, 0.0)
        if openings := self._openings.get(file):
            usual = statistics.median_low(openings)
            seconds = max(seconds, usual - self._by_file[file].otherwise(usual))
        return seconds if seconds >= LONG else 0.0

    def recorded(self, nodeids: Sequence[str]) -> float:
        """The cache may well be warm, so only a compile that could hold up the run counts."""
        compiling = sum(self._timings.compiles.get(name, 0.0) for name in nodeids)
        return self.recorded_when_warm(nodeids) + compiling * (compiling >= OMINOUS)

    def recorded_when_warm(self, nodeids: Sequence[str]) -> float:
        return sum(self._timings.tests.get(name, 0.0) for name in nodeids)

    def of(self, unit: Unit) -> float:
        file = unit.file
        before = self._timings.paces.get(file, self._overall.otherwise(_FIRST_GUESS))
        pace = self._by_file[file].otherwise(before)
        return sum(max(pace, self._timings.tests.get(name, 0.0)) for name in unit.tests)
