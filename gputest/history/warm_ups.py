"""Tells a slow test from one that paid for something lazy, such as a helper process or an import.

Taken for a long test, it would go first on a worker of its own, and the next case would pay too.
"""

import statistics
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

from gputest.nodeids import file_of, split_id

#: How much longer than usual a warm-up may take, as when several compete.
_SPREAD = 3
#: Seconds that a worker's first test may spend on a CUDA context and lazy imports.
_FIRST_TEST_ALLOWANCE = 2.0


@dataclass
class TimedTest:
    nodeid: str
    worker: str | None
    seconds: float


@dataclass(frozen=True)
class _Opening:
    """The test with which a worker came to a file."""

    test: TimedTest
    #: The later cases of the same test, or else the file's later tests.
    usual: float
    slowest: float
    #: Nothing else explains its time: its worker was not new, and it was not known to be long.
    is_news: bool

    @property
    def excess(self) -> float:
        return max(0.0, self.test.seconds - self.slowest)


def less_first_costs(seconds: float) -> float:
    """The part of a worker's first test that other tests are likely to take too."""
    return max(0.0, seconds - _FIRST_TEST_ALLOWANCE)


def take_out_warm_ups(
    tests: Sequence[TimedTest], known: Mapping[str, float], long_before: Container[str]
) -> dict[str, float]:
    """By file, what most workers paid on coming to it. `tests` are in order, and are corrected."""
    warm_ups = {}
    for file, openings in _openings(tests, long_before).items():
        news = [each.excess for each in openings if each.is_news] if len(openings) > 1 else []
        usual = statistics.median_low(each.excess for each in openings)
        warm_ups[file] = min(usual, max([known.get(file, 0.0), *news]))
        for each in openings:
            if 0 < each.excess <= _SPREAD * warm_ups[file]:
                each.test.seconds = each.usual
    return warm_ups


def _openings(tests: Sequence[TimedTest], long_before: Container[str]) -> dict[str, list[_Opening]]:
    file_of_worker: dict[str | None, str] = {}
    firsts, later = [], defaultdict(list)
    for test in tests:
        file, before = file_of(test.nodeid), file_of_worker.get(test.worker)
        file_of_worker[test.worker] = file
        if file != before:
            firsts.append((test, before is not None and test.nodeid not in long_before))
        else:
            later[file].append(test.seconds)
            later[split_id(test.nodeid)[0]].append(test.seconds)
    openings = defaultdict(list)
    for test, is_news in firsts:
        file = file_of(test.nodeid)
        if others := later[split_id(test.nodeid)[0]] or later[file]:
            openings[file].append(_Opening(test, statistics.median(others), max(others), is_news))
    return openings
